"""A real twin and interlock for tests, on a free port and in a state folder of their own.

In the test's own event loop, which is the quickest:

    async with running_plant(tmp_path) as plant:                # paused; pass speed=1, mode="auto", scenario=...
        instructor = await plant.client(User.INSTRUCTOR)        # closed with the plant
        await instructor.step(10)

In a thread, for a module's fixture, or for tests that block or have event loops of their own:

    with plant_in_thread(folder) as plant:
        async with PlantClient(plant.settings, User.OPERATOR) as operator: ...

As processes that can be killed and frozen: `with spawned("twin", folder, speed=1) as process`.
"""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from twin.client import PlantClient
from twin.config import documents
from twin.config.settings import settings_from
from twin.tags.declarations import User

DEADLINE_S = 120


def make_settings(state_dir, **changes):
    """Paused and on a free port, whatever the environment says."""
    given = {"state_dir": str(state_dir), "port": 0, "speed": 0} | changes
    return settings_from([documents.Document("test", given)])


async def eventually(condition, deadline_s=30):
    """The first true result of `condition()`, which may be a coroutine function."""
    async with asyncio.timeout(deadline_s):
        while True:
            result = condition()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.02)


async def becomes(client, tag, wanted, deadline_s=30):
    async def holds():
        return await client.value(tag) == wanted

    await eventually(holds, deadline_s)


async def stop(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


class RunningPlant:
    def __init__(self, settings, endpoint, stack):
        self.settings = settings.model_copy(update={"port": endpoint.port})
        self.url, self.port, self._stack = endpoint.url, endpoint.port, stack
        self.interlock = None

    async def client(self, user=User.INSTRUCTOR, **options):
        return await self._stack.enter_async_context(PlantClient(self.settings, user, **options))

    def start_interlock(self):
        from interlock.process import serve

        self.interlock = asyncio.create_task(serve(self.settings))


@asynccontextmanager
async def running_plant(
    state_dir, *, interlock=True, fresh=False, restarted=False, wait_for_supervisor=False, **changes
):
    """Yields once the plant can run; or, if it still lacks its interlock or supervisor, once it listens."""
    from twin.live.process import serve

    settings, loop = make_settings(state_dir, **changes), asyncio.get_running_loop()
    listening, ready = loop.create_future(), loop.create_future()
    twin = asyncio.create_task(
        serve(
            settings,
            fresh=fresh,
            restarted=restarted,
            wait_for_supervisor=wait_for_supervisor,
            on_listening=listening.set_result,
            on_ready=ready.set_result,
        )
    )

    async def reached(milestone):
        await asyncio.wait([twin, milestone], timeout=DEADLINE_S, return_when=asyncio.FIRST_COMPLETED)
        return twin.result() if twin.done() else milestone.result()

    plant = None
    async with AsyncExitStack() as clients:
        try:
            plant = RunningPlant(settings, await reached(listening), clients)
            if interlock:
                plant.start_interlock()
                if not wait_for_supervisor:
                    await reached(ready)
            yield plant
        finally:
            await stop(twin)
            if plant and plant.interlock:
                await stop(plant.interlock)


@contextmanager
def plant_in_thread(state_dir, **options):
    started, finished = Future(), Future()

    async def run():
        try:
            async with running_plant(state_dir, **options) as plant:
                started.set_result(plant)
                await asyncio.wrap_future(finished)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    try:
        yield started.result(DEADLINE_S)
    finally:
        finished.set_result(None)
        thread.join(DEADLINE_S)


@contextmanager
def spawned(role, state_dir, **changes):
    """A twin, once it listens, or an interlock. Clients find them through `make_settings(state_dir)`."""
    command = [sys.executable, "-m", "tests.live", role, str(state_dir), json.dumps(changes)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as process:
        try:
            if role == "twin":
                assert process.stdout.readline(), "the twin did not start"
            yield process
        finally:
            process.kill()


def _main(role, state_dir, changes):
    changes = json.loads(changes)
    restarted = changes.pop("restarted", False)
    settings = make_settings(state_dir, **changes)
    if role == "twin":
        from twin.live.process import serve

        asyncio.run(serve(settings, restarted=restarted, on_listening=lambda at: print(at.url, flush=True)))
    else:
        from interlock.process import serve

        asyncio.run(serve(settings))


if __name__ == "__main__":
    _main(*sys.argv[1:])
