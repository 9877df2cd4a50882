"""When the model reviews the plant: at the start of a run, on a schedule, and on each new alarm."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler  # type: ignore[import-untyped]

from twin.client import PlantClient
from twin.config.sections.model import ModelSettings

# Alarms come in bursts, and one review serves a whole burst.
_GATHER_S = 0.5


class Reviews:
    """One at a time. Whatever comes up during a review is taken together in the next."""

    def __init__(self, settings: ModelSettings, client: PlantClient) -> None:
        self._settings, self._client = settings, client
        self._occasions: dict[str, None] = {}
        self._due = asyncio.Event()

    def new_run(self) -> None:
        if self._settings.review_interval_s:
            self._call_for("a first look")

    def _call_for(self, occasion: str) -> None:
        self._occasions[occasion] = None
        self._due.set()

    async def _on_schedule(self) -> None:
        self._call_for("scheduled")

    async def run(self, review: Callable[[str], Awaitable[None]]) -> None:
        scheduler = AsyncIOScheduler(timezone=UTC)
        if interval_s := self._settings.review_interval_s:
            scheduler.add_job(self._on_schedule, "interval", seconds=interval_s, misfire_grace_time=None, coalesce=True)
        scheduler.start()
        try:
            while True:
                await self._due.wait()
                await asyncio.sleep(_GATHER_S)
                self._due.clear()
                occasions, self._occasions = self._occasions, {}
                await review(", ".join(occasions))
        finally:
            scheduler.shutdown(wait=False)

    async def watch_alarms(self) -> None:
        """The supervisor's own alarms prompt nothing, or a review could call for the next."""
        if not self._settings.review_on_alarm:
            return
        active: dict[str, bool] = {}
        async with self._client.events() as events:
            async for event in events:
                if event.kind != "alarm" or event.alarm.startswith("Supervisor."):
                    continue
                if event.active and not event.shelved and not active.get(event.alarm):
                    self._call_for(f"new alarm {event.alarm}")
                active[event.alarm] = event.active
