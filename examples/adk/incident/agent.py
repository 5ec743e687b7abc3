"""The incident agent: reads and closes incidents with an MCP server's tools, for whoever began the chain."""

import argparse
import os
from pathlib import Path

# ADK reads these as it is imported: no telemetry, and no look-ups at Google's metadata server.
os.environ.update(
    OTEL_SDK_DISABLED="true",
    NO_GCE_CHECK="true",
    GOOGLE_API_USE_CLIENT_CERTIFICATE="false",
    ADK_SUPPRESS_A2A_EXPERIMENTAL_FEATURE_WARNINGS="true",
)

import httpx
import uvicorn
from google.adk.agents import LlmAgent
from starlette.applications import Starlette

import waybill
from scripted_model import ScriptedModel
from transcript import Transcript
from waybill.adk import AuthorizeTools, Facts, mcp_toolset, to_a2a

FACTS = {
    "get_incident": lambda args: Facts("read-incident", "read", f"incident/{int(args['id'])}"),
    "close_incident": lambda args: Facts("close-incident", "close", f"incident/{int(args['id'])}"),
}


def build(guard: waybill.Guard, transcript: Transcript) -> Starlette:
    agent = LlmAgent(
        name="incident",
        description="Reads and closes incidents.",
        model=ScriptedModel(),
        tools=[mcp_toolset(f"{guard.gateway.url}/mcp/tickets")],
    )
    return to_a2a(agent, guard, plugins=[AuthorizeTools(FACTS), transcript], task_store=transcript.tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateway", required=True, help="the gateway's URL")
    parser.add_argument("--url", required=True, help="where to listen, as the Bridge gives it")
    parser.add_argument("--issuer", required=True, help="the iss of the agent's own JWT")
    parser.add_argument("--subject", required=True, help="the sub of the agent's own JWT")
    parser.add_argument("--jwt-file", required=True, type=Path, help="a file that holds that JWT")
    parser.add_argument("--transcript", type=Path, help="a file to append all that ADK sees and keeps to")
    flags = parser.parse_args()

    identity = waybill.Identity(flags.issuer, flags.subject, flags.jwt_file)
    app = build(waybill.Guard(flags.gateway, flags.url, identity=identity), Transcript(flags.transcript))
    url = httpx.URL(flags.url)
    uvicorn.run(app, host=url.host, port=url.port or 80, log_level="warning")


if __name__ == "__main__":
    main()
