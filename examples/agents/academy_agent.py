"""An Academy agent that asks for a feed rate, and settles for the gate's nearest safe one. It needs no model.

python academy_agent.py 120                  # `exotherm` is on the PATH
python academy_agent.py 120 --state-dir DIR  # further arguments go to `exotherm mcp`
"""

import asyncio
import os
import sys

from academy.agent import Agent, action
from academy.exchange import LocalExchangeFactory
from academy.manager import Manager
from mcp import Client, StdioServerParameters


class FeedAgent(Agent):
    def __init__(self, flags: list[str]) -> None:
        super().__init__()
        # An MCP client passes on only the variables that it is told to.
        ours = {name: value for name, value in os.environ.items() if name.startswith("EXOTHERM_")}
        self.server = StdioServerParameters(command="exotherm", args=["mcp", *flags], env=ours)

    @action
    async def feed(self, l_min: float) -> str:
        async with Client(self.server) as plant:
            setpoints = {"FIC101.SP": l_min}
            for _ in range(2):
                reply = await plant.call_tool("propose_setpoints", {"setpoints": setpoints, "reason": "Feed to order"})
                if reply.is_error:
                    return reply.content[0].text
                verdict = reply.structured_content
                outcome = f"{setpoints}: {verdict['result']}, {verdict['reason']}"
                if not (setpoints := verdict.get("nearest_safe")):
                    break
            return outcome


async def main(l_min: str, *flags: str) -> None:
    async with await Manager.from_exchange_factory(LocalExchangeFactory()) as manager:
        agent = await manager.launch(FeedAgent, args=(list(flags),))
        print(await agent.feed(float(l_min)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
