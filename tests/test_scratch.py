"""Only the folders that a killed xpusdk has left are removed."""

import os
import tempfile
from pathlib import Path

from xpusdk.scratch import temporary_folder


def test_a_folder_stays_while_it_is_used_and_goes_once_it_is_abandoned(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    old, new, link = (Path(f"xpusdk-{digit * 16}") for digit in "012")
    for folder in (old / "inner", new, Path("xpusdk-notes")):
        folder.mkdir(parents=True)
        (folder / "file").touch()
    (old / "inner").chmod(0o500)
    link.symlink_to("xpusdk-notes")
    with temporary_folder() as used:
        for folder in (old, used, link):
            os.utime(folder, (0, 0))
        with temporary_folder():
            assert used.exists()
    assert sorted(os.listdir()) == [new.name, link.name, "xpusdk-notes"]
    assert (link / "file").exists()
