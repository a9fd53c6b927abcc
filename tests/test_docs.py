import re
import shlex
from pathlib import Path

import pytest

import jnlu
from jnlu.config.check import all_keys
from jnlu.run import main
from jnlu.training.settings import RunSettings

ROOT = Path(jnlu.__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
COMMANDS = [line for text in PAGES.values() for line in re.findall(r"^python -m jnlu\.run ([^<\n]*)$", text, re.M)]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_are_valid(command, tmp_path):
    for name in ("レビュー.csv", "文書.txt"):
        (tmp_path / name).touch()
    assert main([*shlex.split(command, comments=True), "--cfg", "job"]) == 0


def test_every_setting_is_in_the_reference():
    reference = PAGES[ROOT / "docs/config.md"] + PAGES[ROOT / "docs/generation.md"]
    assert [key for key in all_keys(RunSettings) if f"`{key}" not in reference] == []


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), (path.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target], re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor


def test_the_presets_of_the_config_page(tmp_path, capsys):
    for name, text in re.findall(r"```yaml\n# (mine/\S+)\n(.*?)```", PAGES[ROOT / "docs/config.md"], re.S):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "data").mkdir()
    for split in ("train", "dev"):
        (tmp_path / f"data/{split}.csv").touch()
    assert main(["--config-dir", "mine", "experiments=reviews_after_jrte", "--cfg", "job"]) == 0
    assert capsys.readouterr().out.count("name: reviews") == 3


def test_the_example_kind(lab, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/example")
    kinds = [f"task.kind={{_target_:ordinal.Ordinal,penalty:{penalty}}}" for penalty in (0, 2)]
    plain, same, other = (lab.train(*kind).scores["jnli"]["dev"] for kind in ([], kinds[:1], kinds[1:]))
    assert (same["accuracy"], same["loss"]) == pytest.approx((plain["accuracy"], plain["loss"]))
    assert other["loss"] > plain["loss"] + 1
    assert other["accuracy"] <= other["closeness"] < 1
    (result, _) = lab.sweep(kinds[1], "seed=0,1")
    assert jnlu.load(result.folder).predict([("犬", "猫")])[0]["prediction"] in (
        "entailment",
        "contradiction",
        "neutral",
    )
