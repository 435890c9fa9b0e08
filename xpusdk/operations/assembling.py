"""Join the assembler to the store."""

from __future__ import annotations

import shutil
from pathlib import Path

from xpusdk.assembler.assemble import Assembly, Options, assemble
from xpusdk.assembler.packer import DamagedSourceError, Packer
from xpusdk.assembler.provenance import OtherSdkError
from xpusdk.assembler.wheel_reader import read_wheel
from xpusdk.events import Note, Report, ignore
from xpusdk.fetcher.client import Client
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import Plan
from xpusdk.operations.matching import hint_for_other_sdk
from xpusdk.project import wheel_layout
from xpusdk.operations.supply import resolve
from xpusdk.sdk.resolved import ResolvedSdk


class Assembler:
    """Holds what the wheels of one call share: the SDK's symbols and its packed libraries."""

    def __init__(
        self, lockfile: Lockfile, plan: Plan, client: Client, options: Options
    ) -> None:
        self._lockfile = lockfile
        self._supplier = client
        self._options = options
        self._sdk: ResolvedSdk = resolve(client, plan)
        self._packer = Packer(client.store.cache, client.store.new_folder())

    def run(self, path: Path, report: Report) -> Assembly:
        store, plan, layout = self._supplier.store, self._sdk.plan, wheel_layout(self._lockfile)
        scratch = store.new_folder()
        try:
            built = read_wheel(path, scratch)
            return assemble(built, self._sdk, layout, self._options, self._packer, report)
        except OtherSdkError as error:
            error.hint = hint_for_other_sdk(built, self._lockfile, plan, store)
            raise
        except DamagedSourceError as error:
            report(Note(f"{error.what}; unpacking it again", "warning"))
            for archive in plan.archives.values():
                if archive.pin:
                    store.tree(archive.pin.sha256, rehash=True)
            self._sdk = resolve(self._supplier, plan)
            return assemble(built, self._sdk, layout, self._options, self._packer, ignore)
        finally:
            shutil.rmtree(scratch)
