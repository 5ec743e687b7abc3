"""An agent on the Python a2a-sdk, on all three bindings, and in 0.3 on two.

It echoes a message as an artifact, or on "wait" works until it is canceled. It prints its URL.
"""

import asyncio
import json
import socket
import sys

import grpc
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, a2a_pb2_grpc
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette


class Echo(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if context.get_user_input() == "wait":
            await asyncio.Event().wait()
        await task.add_artifact([new_text_part(context.get_user_input())])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def main():
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    grpc_server = grpc.aio.server()
    grpc_port = grpc_server.add_insecure_port("127.0.0.1:0")
    interfaces = [
        (f"{url}/rpc", "JSONRPC", "1.0"),
        (f"{url}/rest", "HTTP+JSON", "1.0"),
        (f"127.0.0.1:{grpc_port}", "GRPC", "1.0"),
        (f"{url}/rpc", "JSONRPC", "0.3"),
        (f"{url}/rest", "HTTP+JSON", "0.3"),
    ]
    card = ParseDict(
        {
            "name": "echo",
            "description": "Says it back, à la lettre",
            "version": "1",
            "supportedInterfaces": [
                {"url": address, "protocolBinding": binding, "protocolVersion": version}
                for address, binding, version in interfaces
            ],
            "capabilities": {"streaming": True, "extensions": json.loads(sys.argv[1])},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain"],
            "skills": [{"id": "echo", "name": "Echo", "description": "Repeats", "tags": ["test"]}],
        },
        AgentCard(),
    )
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), grpc_server)
    await grpc_server.start()
    routes = [
        *create_agent_card_routes(card),
        *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
        *create_rest_routes(handler, enable_v0_3_compat=True, path_prefix="/rest"),
    ]
    print(url, flush=True)
    await uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="warning")).serve([listener])


asyncio.run(main())
