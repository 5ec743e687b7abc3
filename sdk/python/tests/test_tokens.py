import asyncio
from urllib.parse import parse_qs

import httpx
import jwt
import pytest
from starlette.responses import JSONResponse

import waybill
from rig import AGENTS, PEOPLE, assert_no_token, serve
from vectors import MockGateway

ACCESS = waybill.Access(reason="it is fixed", access_type="tool", server="tickets", name="close")


def issuing(url="https://gateway.example.com/edge"):
    gateway = MockGateway(url)
    gateway.answers["/edge/token"] = httpx.Response(200, json={"access_token": "chain", "expires_in": 900})
    return gateway


async def test_a_token_is_shared_and_renewed_with_the_file_read_again(tmp_path):
    gateway, file = issuing(), tmp_path / "jwt"
    file.write_text("first\n")
    tokens = waybill.TokenSource(gateway, agent_jwt=file)
    assert not gateway.requests
    assert await asyncio.gather(*(tokens.token() for _ in range(10))) == ["chain"] * 10
    file.write_text("second\n")
    for gateway.after in (869, 870):
        await tokens.token()
    sent = [parse_qs(request.content.decode())["client_assertion"] for request in gateway.requests]
    assert sent == [["first"], ["second"]]

    gateway.answers.clear()
    gateway.after = 2000
    with pytest.raises(waybill.GatewayError, match="cannot reach"):
        await tokens.token()


@pytest.mark.parametrize(
    ("url", "attached"),
    [
        ("https://gateway.example.com/edge/mcp/tickets", True),
        ("https://GATEWAY.example.com:443/edge/a2a", True),
        ("http://gateway.example.com/edge/mcp", False),
        ("https://gateway.example.com:8443/edge/mcp", False),
        ("https://gateway.example.com.example.net/edge/mcp", False),
        ("https://gateway.example.com/edgeways/mcp", False),
        ("https://gateway.example.com/edge/../other", False),
        ("https://gateway.example.com/edge/%2e%2e/other", False),
        ("https://gateway.example.com/edge%2Fother", False),
    ],
)
async def test_a_token_goes_only_to_the_gateway(url, attached):
    request = httpx.Request("GET", url)
    await waybill.TokenSource(issuing(), agent_jwt=lambda: "own").hooks["request"][0](request)
    assert request.headers.get("Authorization") == ("Bearer chain" if attached else None)
    assert "'chain'" not in repr(request.extensions)


@pytest.mark.parametrize("location", ["/other", "https://example.net/edge/mcp"])
async def test_a_token_does_not_follow_a_redirect_away(location):
    seen = []

    def answer(request):
        seen.append(request.headers.get("Authorization"))
        return httpx.Response(307 if len(seen) == 1 else 200, headers={"Location": location})

    hooks = waybill.TokenSource(issuing(), agent_jwt=lambda: "own").hooks
    async with httpx.AsyncClient(transport=httpx.MockTransport(answer), event_hooks=hooks) as client:
        await client.get("https://gateway.example.com/edge/mcp", follow_redirects=True)
    assert seen == ["Bearer chain", None]


async def test_another_host_cannot_redirect_a_token_into_a_call():
    seen = []

    def answer(request):
        seen.append(request.headers.get("Authorization"))
        location = {"Location": "https://gateway.example.com/edge/mcp"}
        return httpx.Response(307 if len(seen) == 1 else 200, headers=location)

    hooks = waybill.TokenSource(issuing(), agent_jwt=lambda: "own").hooks
    async with httpx.AsyncClient(transport=httpx.MockTransport(answer), event_hooks=hooks) as client:
        await client.post("https://example.net/", follow_redirects=True)
    assert seen == [None, None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
async def test_a_file_may_begin_with_a_byte_order_mark(tmp_path, encoding):
    gateway, file = issuing(), tmp_path / "jwt"
    source = waybill.TokenSource(gateway, agent_jwt=file)
    file.write_bytes("\ufeff\r\n".encode(encoding))
    with pytest.raises(waybill.WaybillError, match="jwt is empty"):
        await source.token()
    file.write_bytes("\ufeffa.b.c\r\n".encode(encoding))
    await source.token()
    assert parse_qs(gateway.requests[-1].content.decode())["client_assertion"] == ["a.b.c"]


async def test_bad_sources_get_clear_errors(tmp_path):
    with pytest.raises(ValueError, match="give agent_jwt"):
        waybill.TokenSource(issuing())
    with pytest.raises(TypeError, match="Path or a function"):
        waybill.TokenSource(issuing(), agent_jwt="a.b.c")
    with pytest.raises(ValueError, match="http or https"):
        waybill.TokenSource("gateway.example.com", agent_jwt=tmp_path)
    with pytest.raises(waybill.WaybillError, match="cannot read"):
        await waybill.TokenSource(issuing(), agent_jwt=tmp_path / "missing").token()
    with pytest.raises(waybill.WaybillError, match="gave nothing"):
        await waybill.TokenSource(issuing(), agent_jwt=lambda: "\n", subject_jwt=lambda: "dana").token()


async def test_each_way_to_begin_a_chain(rig):
    async def agent():
        return rig.sign(AGENTS, "nightly")

    def person():
        return rig.sign(PEOPLE, "dana")

    async def chain(**sources):
        token = await waybill.TokenSource(rig.url, **sources).token()
        claims = jwt.decode(token, options={"verify_signature": False})
        return claims["sub"], claims.get("act", {}).get("sub")

    assert await chain(agent_jwt=agent) == ("nightly", None)
    assert await chain(subject_jwt=person) == ("dana", None)
    assert await chain(subject_jwt=person, agent_jwt=agent) == ("dana", "nightly")
    with pytest.raises(waybill.GatewayError, match=r"answered 401: .*\(receipt ") as refused:
        await chain(agent_jwt=lambda: rig.sign("https://stranger.example.com", "nightly"))
    assert_no_token(str(refused.value))


def test_a_source_works_in_one_event_loop_after_another(rig):
    ahead = [0]
    gateway = waybill.Gateway(rig.url, clock=lambda: ahead[0])
    tokens = waybill.TokenSource(gateway, agent_jwt=rig.identity("nightly").jwt)

    async def overlap():
        return await asyncio.gather(tokens.token(), tokens.token())

    for ahead[0] in (0, 900):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            assert len(set(runner.run(overlap()))) == 1


async def test_requests_that_wait_for_approval_hold_up_no_other():
    waiting = asyncio.Barrier(120)

    async def gateway(scope, receive, send):
        if scope["type"] == "http":
            if scope["path"] != "/token":
                await waiting.wait()
            answer = {"access_token": "chain", "expires_in": 900, "state": "approved"}
            await JSONResponse(answer)(scope, receive, send)

    async with serve(lambda _: gateway) as url, asyncio.timeout(20):
        tokens = waybill.TokenSource(url, agent_jwt=lambda: "own")
        await asyncio.gather(*(tokens.request_access(ACCESS) for _ in range(waiting.parties)))


async def test_a_token_that_request_access_finds_refused_is_replaced():
    gateway = issuing()
    gateway.answers["/edge/waybill.v1.GrantService/RequestAccess"] = httpx.Response(401)
    tokens = waybill.TokenSource(gateway, agent_jwt=lambda: "own")
    with pytest.raises(waybill.GatewayError, match="answered 401"):
        await tokens.request_access(ACCESS)
    await tokens.token()
    assert len(gateway.asked("/token")) == 2


async def test_a_stalled_exchange_is_given_up(monkeypatch):
    monkeypatch.setattr("waybill._tokens.TIMEOUT_SECONDS", 0.01)
    jwts = [asyncio.Future(), "own"]
    tokens = waybill.TokenSource(issuing(), agent_jwt=lambda: jwts.pop(0))
    with pytest.raises(waybill.GatewayError, match="no token came"):
        await asyncio.wait_for(tokens.token(), 5)
    monkeypatch.undo()
    assert await tokens.token() == "chain"
