"""Loading any model as a generator: a causal one, an encoder-decoder, or an encoder as both halves of one."""

from typing import Any

from jnlu.errors import SetupError
from jnlu.model.pretrained import Pretrained, without_load_report


def is_causal(config: Any) -> bool:
    return not (config.is_encoder_decoder or is_encoder(config))


def is_encoder(config: Any) -> bool:
    from transformers import MODEL_FOR_MASKED_LM_MAPPING

    own_decoder = config.is_encoder_decoder or getattr(config, "is_decoder", False)
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not own_decoder


def load_generator(pretrained: Pretrained) -> Any:
    """It has none of its makers' settings for decoding: a run's decoder says them all."""
    import transformers

    config, tokenizer = pretrained.config(), pretrained.tokenizer
    if is_encoder(config):
        model, start = _encoder_decoder(pretrained), [*tokenizer.specials[0], tokenizer.end_token][0]
    else:
        model = pretrained.load("AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM")
        start = model.generation_config.decoder_start_token_id
    padding = tokenizer.end_token if tokenizer.stock.pad_token_id is None else tokenizer.stock.pad_token_id
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=tokenizer.end_token, pad_token_id=padding, decoder_start_token_id=start
    )
    return model


def _encoder_decoder(pretrained: Pretrained) -> Any:
    """Rothe et al. (2020). Only the cross-attention is new."""
    import transformers

    config = pretrained.config(is_decoder=True, add_cross_attention=True)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise SetupError(
            f"{pretrained.settings.name} is a {config.model_type}, which can't be made a decoder. "
            "Take a BERT or a RoBERTa, or a generator such as model=sarashina."
        )
    decoder, _ = pretrained.load_stock("AutoModelForCausalLM", config)
    with without_load_report():
        return transformers.EncoderDecoderModel(encoder=pretrained.load("AutoModel"), decoder=decoder)
