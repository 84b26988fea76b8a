"""The output folder that every command shares: its lock, and its fingerprint."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import write

from f110_sb3.errors import UserError
from f110_sb3.store.fingerprint import Fingerprint
from f110_sb3.store.folders import OtherResults, OutputFolder


def run(project="project", late=(), restart=False, **settings):
    """A job that reads the ``late`` files only after it has begun. Returns the folder's notice."""
    read = [write(f"{project}/driver.py", "code")]
    settings["driver"] = f"{read[0]}:Driver"
    with OutputFolder(Path("out"), "job") as folder:
        fingerprint = Fingerprint(settings, files_read=lambda: read)
        notice = folder.resume(fingerprint, [Path("out/result.json")], restart=restart)
        read += [Path(name).absolute() for name in late]
        folder.write_json("result.json", {})
    return notice


@pytest.mark.parametrize("before", ["old", None], ids=["edited", "created"])
def test_a_change_to_a_file_that_was_read_late_moves_the_results(before):
    if before:
        write("project/table.csv", before)
    mine = write("out/notes.txt", "")
    assert run(late=["project/table.csv"]) is None
    assert run() is None
    write("project/table.csv", "new")
    assert run().endswith("table.csv has changed. The earlier results are in out/earlier/1")
    assert Path("out/earlier/1/result.json").exists()
    assert mine.exists()
    assert run() is None


@pytest.mark.parametrize(
    ("asked", "message"),
    [({"a": 1}, "b 2, not unset"), ({"a": 1, "b": 2, "c": None}, "c unset, not None")],
)
def test_a_removed_or_added_setting_is_another_job(asked, message):
    run(a=1, b=2)
    with pytest.raises(OtherResults, match=message):
        run(**asked)
    assert "earlier/1" in run(restart=True, **asked)


def test_a_copied_project_is_judged_by_the_copy():
    run(late=[write("project/lib/helper.py", "old"), write("elsewhere/weights", "")])
    shutil.copytree("project", "deeper/copy")
    assert run("deeper/copy") is None
    shutil.copytree("deeper/copy", "third")
    Path("third/lib/helper.py").unlink()
    assert "third/lib/helper.py has changed" in run("third")


def test_results_of_unknown_origin_are_left_alone():
    write("out/result.json", "mine")
    with pytest.raises(UserError, match="from another job"):
        run()
    assert Path("out/result.json").read_text() == "mine"


def test_the_lock_keeps_other_processes_out_until_its_outermost_holder_leaves():
    program = "import filelock; filelock.FileLock('out/.lock', timeout=0).acquire()"

    def is_free():
        return subprocess.run([sys.executable, "-c", program], check=False).returncode == 0

    with OutputFolder(Path("out"), "attack"):
        with OutputFolder(Path("out").absolute(), "run"):
            pass
        assert not is_free()
    assert is_free()
