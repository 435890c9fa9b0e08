"""Open the store and the sources, and resolve a plan with them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from xpusdk.errors import XpusdkError, explained_os_errors, raise_together
from xpusdk.fetcher.store.entries import open_store
from xpusdk.fetcher.client import Network, Client, pin_of
from xpusdk.lockfile.plan import Plan
from xpusdk.settings import (
    Settings,
    is_offline,
    listed,
    number_variable,
    store_location,
    variable,
)
from xpusdk.sdk.resolved import ResolvedSdk


@contextmanager
def open_client(settings: Settings) -> Iterator[Client]:
    network = Network(
        mirrors=settings.mirrors or listed(variable("XPUSDK_MIRRORS")),
        offline=is_offline(settings),
        timeout=number_variable("XPUSDK_HTTP_TIMEOUT", 30) or None,
        retries=int(number_variable("XPUSDK_HTTP_RETRIES", 5)),
    )
    with (
        explained_os_errors(store_location(settings)),
        open_store(store_location(settings), settings.report) as store,
        closing(Client(store, network, settings.report)) as client,
    ):
        yield client


def missing_pins(plan: Plan) -> list[XpusdkError]:
    problems = []
    for archive in plan.archives.values():
        try:
            if not archive.override:
                pin_of(archive)
        except XpusdkError as problem:
            problems.append(problem)
    return problems


def resolve(client: Client, plan: Plan) -> ResolvedSdk:
    """Download nothing unless all is pinned."""
    raise_together(f"the SDK for {plan.selection} is not pinned", missing_pins(plan))
    contents, problems = {}, []
    for archive, result in client.each(client.contents, plan.archives.values()):
        if isinstance(result, XpusdkError):
            problems.append(result)
        else:
            contents[archive.component] = result
    raise_together(f"the SDK for {plan.selection} cannot be fetched", problems)
    sdk = ResolvedSdk(plan, contents)
    sdk.require_declared()
    return sdk
