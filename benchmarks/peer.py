"""Fine-tuning with transformers' `Trainer`. As a script, it is the peer of a whole `jnlu.run` command."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices

SETUPS = {
    "usual": {},
    "tuned": {"optim": "adamw_torch_fused"},
    "grouped": {"optim": "adamw_torch_fused", "train_sampling_strategy": "group_by_length"},
    "compiled": {"optim": "adamw_torch_fused", "torch_compile": True},
}


class Trainer(transformers.Trainer):
    def _get_train_sampler(self, *arguments):
        """On a benchmark's few batches, the stock sampler would hardly group at all. This groups as on a real file."""
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(*arguments)
        lengths = [len(row["input_ids"]) for row in self.train_dataset]
        return get_length_grouped_indices(lengths, self.args.train_batch_size, mega_batch_mult=50)


def encode(tokenizer, columns, labels, max_length, setup):
    padding = "max_length" if setup == "usual" else False
    encoded = tokenizer(*columns, truncation=True, max_length=max_length, padding=padding, return_token_type_ids=True)
    return [{name: values[row] for name, values in encoded.items()} | {"labels": y} for row, y in enumerate(labels)]


def encode_rows(tokenizer, rows, columns, names):
    """`names` are the classes, and there are none for scores."""
    labels = [names.index(row["label"]) if names else row["label"] for row in rows]
    return encode(tokenizer, [[row[column] for row in rows] for column in columns], labels, 128, "tuned")


def arguments(setup, *, batch_size, epochs, bf16, **more):
    return transformers.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=batch_size,
        num_train_epochs=epochs,
        learning_rate=5e-5,
        weight_decay=0.01,
        warmup_steps=0.1,
        bf16=bf16 and setup != "usual",
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **SETUPS[setup] | more,
    )


def make_trainer(folder, tokenizer, rows, setup, *, labels, callbacks=(), **options):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=labels)
    trainer = Trainer(
        model, arguments(setup, **options), train_dataset=rows, processing_class=tokenizer, callbacks=[*callbacks]
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def main(folder, train_file, dev_file, output, epochs, bf16):
    """Trains on JGLUE's JSTS or JNLI format, scores dev after each epoch, and saves the model."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    files = [[json.loads(line) for line in Path(file).read_bytes().splitlines()] for file in (train_file, dev_file)]
    names = sorted({row["label"] for row in files[0] if isinstance(row["label"], str)})
    train, dev = (encode_rows(tokenizer, rows, ("sentence1", "sentence2"), names) for rows in files)

    class ScoreDev(transformers.TrainerCallback):
        def on_epoch_end(self, *_, **__):
            logits, gold, _ = trainer.predict(dev)
            print(np.mean(logits.argmax(-1) == gold) if names else np.corrcoef(logits.ravel(), gold)[0, 1])

    options = {"labels": len(names) or 1, "batch_size": 32, "epochs": int(epochs), "bf16": bf16 == "True"}
    trainer = make_trainer(folder, tokenizer, train, "tuned", callbacks=[ScoreDev()], **options)
    trainer.train()
    trainer.save_model(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
