"""Talks to `evolvenet mcp` through the official SDK. Arguments: the binary and a project."""

import asyncio
import json
import sys
from typing import Any

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(binary: str, project: str) -> None:
    server = StdioServerParameters(command=binary, args=["-C", project, "mcp"])
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:

        async def call(tool: str, **arguments: Any) -> str:
            result: Any = await session.call_tool(tool, arguments)
            return str(result.content[0].text)

        await session.initialize()
        assert [tool.name for tool in (await session.list_tools()).tools] == [
            "get_harness",
            "search_cards",
            "report_outcome",
        ]
        tools = [tool.model_dump(by_alias=True) for tool in (await session.list_tools()).tools]
        assert [tool["annotations"]["readOnlyHint"] for tool in tools] == [True, True, False]
        assert "Ants only." in await call("get_harness", task="x", tags={"topic": "ant"})
        assert "Ants only." not in await call("get_harness", task="x", tags={"topic": "bee"})
        assert (
            json.loads(await call("search_cards", task="Where is my invoice?"))["cards"][0]["path"]
            == "cards/a.md"
        )
        assert "from 0 to 1" in await call("report_outcome", task="x", score=7)
        assert "recorded" in await call("report_outcome", task="x", score=0.5)


asyncio.run(main(*sys.argv[1:]))
