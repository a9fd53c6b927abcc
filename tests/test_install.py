import os
import subprocess
import sys
from pathlib import Path

import pytest

import jnlu
from tests.support import finish, start_command

ROOT = Path(jnlu.__file__).parents[1]


@pytest.mark.slow
def test_a_wheel_works_in_any_folder(tiny_bert, tmp_path):
    finish(start_command("build", "--wheel", "--no-isolation", "--outdir", tmp_path / "dist", ROOT))
    (wheel,) = (tmp_path / "dist").iterdir()
    finish(start_command("pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel))
    command = [sys.executable, tmp_path / "site/bin/jnlu", "run", "experiments=demo", f"model.name={tiny_bert}"]
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([*command, "trainer=debug"], env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "4 training rows equal a dev or test row of jnli" in done.stdout
    (folder,) = (tmp_path / "outputs").iterdir()
    assert str(tmp_path / "site/jnlu/samples") in (folder / "config.yaml").read_text(encoding="utf-8")
    assert (folder / "report.html").exists()


@pytest.mark.hub
def test_the_demo_learns_its_sample():
    result = jnlu.train(["experiments=demo"])
    assert result.metrics["plan"] == "jsts → jnli"
    assert result.scores["jnli"]["dev"]["accuracy"] > 0.6
