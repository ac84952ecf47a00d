"""How near the API backend comes to the ideal rate: python -m benchmarks.api_throughput"""

import argparse
import multiprocessing
import time

from icl.backends.api.backend import OpenAIBackend
from icl.types import Completion, Message, Request
from tests.server import Server

DEMONSTRATIONS = "word " * 800  # about as long as four from SQuAD


def requests_per_second(backend: OpenAIBackend, count: int) -> float:
    prompts = (f"{DEMONSTRATIONS}{number}" for number in range(count))
    requests = [Request(prompt, messages=(Message("user", prompt),)) for prompt in prompts]
    start = time.perf_counter()
    answered = sum(isinstance(answer, Completion) for _, answer in backend.complete(requests))
    return answered / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--latency", type=float, default=0.1, help="seconds")
    args = parser.parse_args()
    ideal = args.concurrency / args.latency
    # In a process of its own, the server does not compete for the client's interpreter lock.
    server = Server(latency=args.latency)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    for api in ("completions", "chat"):
        backend = OpenAIBackend(
            name="toy", api=api, base_url=server.url, concurrency=args.concurrency
        )
        requests_per_second(backend, 1)  # importing the client is not timed
        rate = requests_per_second(backend, args.requests)
        print(f"{api}: {rate:.0f} requests/s, {rate / ideal:.0%} of the ideal {ideal:.0f}")


if __name__ == "__main__":
    main()
