import asyncio
import base64
import hashlib
import json
import random

import httpx
import pytest

import waybill
from rig import assert_no_token
from vectors import GOOD, VECTORS, MockGateway, check
from waybill._proof import includes

AUTHORIZE = "/waybill.v1.DecisionService/Authorize"


async def through_middleware(guard, request, cut_off=False):
    """Returns the status, the headers and the body sent, and the scope and body that the app got."""
    path, _, query = request["target"].encode().partition(b"?")
    headers = [(name.lower().encode(), value.encode()) for name, value in request["headers"].items()]
    scope = {
        "type": "http",
        "method": request["method"],
        "raw_path": path,
        "query_string": query,
        "headers": headers,
    }
    body, sent, got = request.get("body", "").encode(), [], {}
    incoming = [
        {"type": "http.disconnect"} if cut_off else {"type": "http.request", "body": body[7:]},
        {"type": "http.request", "body": body if cut_off else body[:7], "more_body": True},
    ]

    async def receive():
        return incoming.pop()

    async def send(message):
        sent.append(message)

    async def app(scope, receive, send):
        got.update(scope, body=(await receive())["body"])
        sent.extend([{"status": 200, "headers": []}, {"body": b"{}"}])

    await waybill.GuardMiddleware(app, guard)(scope, receive, send)
    return sent[0]["status"], dict(sent[0]["headers"]), json.loads(sent[1]["body"]), got


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
async def test_vector(case):
    gateway = MockGateway()
    if case.get("keysUnavailable"):
        gateway.answers.clear()
    guard = gateway.guard(max_body_bytes=VECTORS["maxBodyBytes"], replay_capacity=VECTORS["replayCapacity"])
    for request in case["requests"]:
        gateway.after = request.get("after", 0)
        status, headers, answer, got = await through_middleware(guard, request)
        call = got.get("auth")
        code = "ok" if call else "public" if got else answer["error"]
        assert (code, status) == (request["code"], request["status"])
        assert (b"www-authenticate" in headers) == (status == 401)
        assert_no_token(answer, got)
        if call:
            assert got["body"] == request.get("body", "").encode()
            assert request["verified"] == {
                "receiptId": call.receipt.id,
                "subject": named(call.subject),
                "actor": named(call.actor),
                "chain": [named(link) for link in call.chain],
            }


def named(principal):
    return {"iss": principal.issuer, "sub": principal.subject}


async def refusal(guard, **changes):
    with pytest.raises(waybill.GuardError) as refused:
        await check(guard, **changes)
    return refused.value.code


async def test_a_damaged_header_is_refused_and_never_crashes_the_guard():
    guard, chance = MockGateway().guard(), random.Random(1)
    proof = base64.urlsafe_b64decode(GOOD["headers"]["Waybill-Receipt"] + "==")
    for _ in range(300):
        damaged = bytearray(proof)
        damaged[chance.randrange(len(proof) - 4)] ^= chance.randrange(1, 256)
        header = base64.urlsafe_b64encode(damaged).decode().rstrip("=")
        code = await refusal(guard, headers=GOOD["headers"] | {"Waybill-Receipt": header})
        assert code in ("malformed_proof", "untrusted_checkpoint", "invalid_proof")
    for header in (b"[]", b'{"kid":[]}', b'{"kid":null}', b'{"crit":1}', b"[" * 9000, b"\xff"):
        token = base64.urlsafe_b64encode(header).decode().rstrip("=") + ".e30.AA"
        assert await refusal(guard, headers={"Authorization": f"Bearer {token}"}) == "invalid_token"


@pytest.mark.parametrize(
    ("name", "code"), [("Authorization", "invalid_token"), ("Waybill-Receipt", "malformed_proof")]
)
async def test_a_header_sent_twice_is_refused(name, code):
    twice = GOOD["headers"] | {name.upper(): GOOD["headers"][name]}
    assert await refusal(MockGateway().guard(), headers=twice) == code


async def test_a_body_that_is_cut_off_is_refused():
    _, _, answer, got = await through_middleware(MockGateway().guard(), GOOD, cut_off=True)
    assert (answer["error"], got) == ("body_mismatch", {})


async def test_a_slow_body_cannot_outlast_its_receipt():
    gateway = MockGateway()

    async def slowly():
        gateway.after = 60
        yield GOOD["body"].encode()

    assert await refusal(gateway.guard(), body=slowly()) == "receipt_expired"


async def test_an_endless_body_is_not_read_to_its_end():
    async def endless():
        while True:
            yield b"x" * 100

    assert await refusal(MockGateway().guard(max_body_bytes=1000), body=endless()) == "body_too_large"


async def test_one_of_many_copies_passes():
    guard = MockGateway().guard()
    results = await asyncio.gather(*(check(guard) for _ in range(20)), return_exceptions=True)
    assert sorted(getattr(result, "code", "ok") for result in results) == ["ok"] + ["replayed"] * 19


async def test_keys_are_fetched_seldom_and_kept_while_fetching_fails():
    gateway = MockGateway()
    guard, jwks = gateway.guard(), gateway.answers["/.well-known/jwks.json"]
    gateway.answers["/.well-known/jwks.json"] = httpx.Response(200, json=[])
    assert await refusal(guard) == "keys_unavailable"
    gateway.answers["/.well-known/jwks.json"], gateway.after = jwks, 4
    assert await refusal(guard) == "keys_unavailable"
    gateway.after = 5
    await check(guard)
    assert await refusal(guard, headers={"Authorization": "Bearer unknown"}) == "invalid_token"
    assert len(gateway.asked("jwks.json")) == 2

    gateway.answers.clear()
    gateway.after = 305
    # Only a token whose signature was verified gets as far as its expiry.
    assert await refusal(guard) == "token_expired"
    assert len(gateway.asked("jwks.json")) == 3


async def test_a_fetch_of_the_keys_is_brief_and_outlasts_a_clock_that_is_set_back():
    gateway = MockGateway()
    guard, answers = gateway.guard(), gateway.answers
    gateway.answers, gateway.after = {}, 3600
    assert await refusal(guard) == "keys_unavailable"
    gateway.answers, gateway.after = answers, 0
    await check(guard)
    assert {request.extensions["timeout"]["read"] for request in gateway.requests} == {5}


async def test_the_log_key_is_fetched_only_once():
    gateway = MockGateway()
    guard = gateway.guard()
    await check(guard)
    gateway.after = 360
    assert await refusal(guard) == "token_expired"
    assert (len(gateway.asked("jwks.json")), len(gateway.asked("log-key"))) == (2, 1)


async def test_a_pinned_log_key_is_not_fetched():
    gateway = MockGateway()
    await check(gateway.guard(log_key=VECTORS["logKey"]))
    assert not gateway.asked("log-key")
    for bad in ("", VECTORS["logKey"].replace("/log", "/other")):
        with pytest.raises(ValueError, match="the log's key"):
            gateway.guard(log_key=bad)


def test_every_leaf_of_small_trees_is_included_only_at_its_index():
    def tree(leaves, index):
        if len(leaves) == 1:
            return hashlib.sha256(b"\x00" + leaves[0]).digest(), b""
        half = 1 << (len(leaves) - 1).bit_length() - 1
        (left, left_path), (right, right_path) = tree(leaves[:half], index), tree(leaves[half:], index - half)
        return hashlib.sha256(
            b"\x01" + left + right
        ).digest(), left_path + right if index < half else right_path + left

    for size in range(1, 20):
        leaves = [bytes([number]) for number in range(size)]
        for index, leaf in enumerate(leaves):
            root, path = tree(leaves, index)
            assert [at for at in range(-1, size + 1) if includes(size, root, at, leaf, path)] == [index]


async def test_authorize_answers_from_the_receipt_only_while_it_names_exactly_those_facts():
    gateway = MockGateway()
    gateway.answers[AUTHORIZE] = httpx.Response(200, json={"outcome": "allow", "receiptId": "child"})
    call = await check(gateway.guard())
    assert await call.authorize("read-incident", "read", "incident/4711") == call.receipt.id
    assert await call.authorize("read-incident", "read") == "child"
    gateway.after = 60
    assert await call.authorize("read-incident", "read", "incident/4711") == "child"


@pytest.mark.parametrize(
    "answer",
    [
        None,
        httpx.Response(200, json={}),
        httpx.Response(200, text="allow"),
        httpx.Response(200, json={"outcome": "review", "reason": "pending", "receiptId": "child"}),
        httpx.Response(503, json={"outcome": "allow", "receiptId": "child"}),
        httpx.Response(307, headers={"Location": "/elsewhere"}),
    ],
)
async def test_authorize_fails_closed(answer):
    gateway = MockGateway()
    if answer:
        gateway.answers[AUTHORIZE] = answer
    call = await check(gateway.guard())
    with pytest.raises(waybill.WaybillError):
        await call.authorize("close-incident")
    assert gateway.requests[-1].url.path == AUTHORIZE


async def test_a_task_that_outlives_its_invocation_has_no_call():
    call, ended = await check(MockGateway().guard()), asyncio.Event()

    async def worker():
        await ended.wait()
        waybill.current()

    async with call.running():
        assert waybill.current() is call
        left_behind = asyncio.create_task(worker())
    ended.set()
    for use in (left_behind, call.token(), call.authorize("read-incident", "read", "incident/4711")):
        with pytest.raises(waybill.WaybillError, match="has ended"):
            await use
    with pytest.raises(waybill.WaybillError, match="no call is running"):
        waybill.current()
