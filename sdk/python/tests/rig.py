"""A real gateway on loopback, two identity providers, and a way to serve ASGI apps behind it."""

import asyncio
import json
import re
import socket
import subprocess
import time
import uuid
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx
import jwt
import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec

import waybill

ROOT = Path(__file__).parents[3]
PATIENCE = 120
PEOPLE, AGENTS = "https://login.example.com", "https://cluster.example.com"
# How every JWT begins, whoever signed it.
JWT = re.compile(r"eyJ[\w-]+\.eyJ")


class Rig:
    def __init__(self, url, controller, token_file):
        self.url, self.controller, self.token_file = url, controller, token_file
        self.gateway = waybill.Gateway(url)
        self._key = ec.generate_private_key(ec.SECP256R1())
        admin = {"Authorization": f"Bearer {token_file.read_text().strip()}"}
        self._admin = httpx.Client(base_url=controller, headers=admin, timeout=PATIENCE)
        key = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True) | {"kid": "test"}
        shared = {"audiences": ["waybill"], "subjects": ["*"], "jwks": {"keys": [key]}}
        self.apply(
            "identityProvider", "corp", issuer=PEOPLE, principalKind="person", groupsClaim="groups", **shared
        )
        self.apply("identityProvider", "cluster", issuer=AGENTS, principalKind="agent", **shared)

    def sign(self, issuer, subject, audience="waybill", **claims):
        now = int(time.time())
        claims |= {"iss": issuer, "sub": subject, "aud": audience, "iat": now, "exp": now + 3600}
        return jwt.encode(claims, jwt.Key.load(self._key, "ES256"), headers={"kid": "test"})

    def person(self, name, *groups):
        return waybill.TokenSource(self.gateway, subject_jwt=lambda: self.sign(PEOPLE, name, groups=groups))

    def identity(self, name):
        return waybill.Identity(AGENTS, name, lambda: self.sign(AGENTS, name))

    def apply(self, kind, name, **fields):
        self._call("ResourceService/ApplyResources", resources=[{kind: {"name": name, **fields}}])

    def allow(self, target, subject=None, **scope):
        subject, name = subject or {"any": True}, f"allow-{uuid.uuid4()}"
        self.apply(
            "policy", name, effect="allow", subject=subject, actor={"any": True}, target=target, **scope
        )

    def publish_agent(self, url, **settings):
        """Returns the agent's URL at the gateway, and the target that names it in a policy."""
        bridge = f"bridge-{uuid.uuid4()}"
        self.apply("bridge", bridge, gateway="default", agents=[{"name": "agent", "url": url, **settings}])
        target = {"accessType": "agent", "bridge": bridge, "names": ["agent"]}
        return f"{self.url}/a2a/{bridge}/agents/agent", target

    def publish_tools(self, url, name=None):
        name = name or f"server-{uuid.uuid4()}"
        self.apply("mcpServer", name, gateway="default", url=url)
        return f"{self.url}/mcp/{name}", {"accessType": "tool", "server": name, "names": ["*"]}

    def withdraw_keys(self):
        self._call("KeyService/RotateKeys", gateway="default", emergency=True)

    def receipt(self, receipt_id):
        return self._call("ReceiptService/GetReceipt", id=receipt_id)["decision"]["receipt"]

    def receipts(self, **fields):
        """Returns those of the newest receipts that have these fields."""
        page = self._call("ReceiptService/ListReceipts", pageSize=1000)
        receipts = [decision["receipt"] for decision in page.get("decisions", [])]
        return [receipt for receipt in receipts if fields.items() <= receipt.items()]

    def _call(self, method, **request):
        response = self._admin.post(f"/waybill.v1.{method}", json=request)
        assert response.status_code == 200, response.text
        return response.json()


@contextmanager
def start(folder):
    # Go leaves a binary that is current as it is, so the checkout's own saves linking another.
    binary, data = ROOT / "waybill", folder / "data"
    subprocess.run(["go", "build", "-o", binary, "./cmd/waybill"], cwd=ROOT, check=True)
    listen = ["--listen", "127.0.0.1:0", "--controller-listen", "127.0.0.1:0"]
    with subprocess.Popen(
        [binary, "serve", "--data-dir", data, *listen], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            urls = (line.split()[-1] for line in server.stdout if " listening on " in line)
            controller, gateway = next(urls), next(urls)
            yield Rig(gateway, controller, data / "admin.token")
        finally:
            server.kill()


@asynccontextmanager
async def serve(build, path=""):
    """Serves the app that build makes from its own URL, and yields that URL."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        server = uvicorn.Server(uvicorn.Config(build(url), log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        try:
            yield url
        finally:
            server.should_exit = True
            await serving


DIALECTS = ["SendMessage", "SendStreamingMessage", "message/send", "message/stream"]
_client = httpx.AsyncClient(timeout=PATIENCE)


async def rpc(url, tokens, method, **params):
    headers = {
        "Authorization": f"Bearer {await tokens.token()}",
        "A2A-Version": "0.3" if "/" in method else "1.0",
    }
    return await _client.post(
        url, headers=headers, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    )


async def send(url, tokens, text, method="SendMessage", **fields):
    """Sends a message in one of DIALECTS, and returns the whole reply."""
    message = {"role": "ROLE_USER", "parts": [{"text": text}]}
    if "/" in method:
        message = {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
    return await rpc(url, tokens, method, message=message | {"messageId": str(uuid.uuid4())} | fields)


def hop(reply):
    return reply.headers["Waybill-Receipt-Id"]


def names(chain):
    return ">".join(link.subject for link in chain)


def assert_no_token(*things):
    text = json.dumps(things, default=repr)
    assert not JWT.search(text)
    # The gateway overwrites a token in a reply, which would hide that the agent let it out.
    assert "*" * 40 not in text
