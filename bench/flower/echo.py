"""Flower with no work: in each round 20 clients get 100 KB, and send it back."""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import flwr
import numpy as np
from flwr.app import ArrayRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

CLIENTS = 20
ROUNDS = 4
PAYLOAD: list[Any] = [np.zeros(25_000, dtype=np.float32)]

client = ClientApp()
server = ServerApp()


def save(file: str, ends: list[float]) -> None:
    """The first round is left out: it waits for the clients to start."""
    Path(file).write_text(json.dumps([after - before for before, after in itertools.pairwise(ends)]))


@client.train()
def train(message: Message, context: Context) -> Message:
    return Message(message.content, reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    while len(nodes := list(grid.get_node_ids())) < CLIENTS:
        time.sleep(1)
    ends = []
    for _ in range(ROUNDS):
        content = RecordDict({"arrays": ArrayRecord(PAYLOAD)})
        replies = list(grid.send_and_receive([Message(content, node, "train") for node in nodes]))
        if len(replies) < CLIENTS or any(reply.has_error() for reply in replies):
            raise RuntimeError("a client failed")
        ends.append(time.monotonic())
    save(str(context.run_config["times"]), ends)


def legacy(role: str, address: str, file: str) -> None:
    """The deprecated mode, in which each client stays in one process and holds one gRPC stream."""

    class Echo(flwr.client.NumPyClient):
        def fit(self, parameters: Any, config: Any) -> Any:
            return parameters, 1, {}

    if role == "client":
        flwr.client.start_client(server_address=address, client=Echo().to_client())
        return
    ends: list[float] = []
    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0,
        min_fit_clients=CLIENTS,
        min_available_clients=CLIENTS,
        initial_parameters=flwr.common.ndarrays_to_parameters(PAYLOAD),
        evaluate_fn=lambda *_: ends.append(time.monotonic()),
    )
    flwr.server.start_server(
        server_address=address, strategy=strategy, config=flwr.server.ServerConfig(ROUNDS)
    )
    save(file, ends[1:])


if __name__ == "__main__":
    legacy(*sys.argv[1:])
