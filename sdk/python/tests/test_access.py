import asyncio

import httpx
import pytest

import waybill
from rig import PATIENCE, PEOPLE


async def answer(rig, verdict):
    lee = {"Authorization": f"Bearer {rig.sign(PEOPLE, 'lee', audience='waybill-admin')}"}
    service = f"{rig.controller}/waybill.v1.ApprovalService/"
    async with asyncio.timeout(PATIENCE), httpx.AsyncClient(base_url=service, headers=lee) as http:
        while True:
            for request in (
                (await http.post("ListAccessRequests", json={"state": "open"})).json().get("requests", [])
            ):
                reply = await http.post("AnswerAccessRequest", json={"id": request["id"], "answer": verdict})
                return reply.json()["request"]
            await asyncio.sleep(0.02)


async def test_request_access_waits_for_a_second_persons_answer(rig):
    _, target = rig.publish_tools("http://127.0.0.1:1/mcp")
    dana = rig.person("dana")

    def ask(incident):
        tool = {"access_type": "tool", "server": target["server"], "name": "close"}
        return dana.request_access(waybill.Access(reason="it is fixed", arguments={"id": incident}, **tool))

    with pytest.raises(waybill.GatewayError, match="no_matching_policy"):
        await ask(1)
    rig.allow(target)
    await ask(1)

    anyone, review = {"any": True}, {"approvers": {"principalKind": "person"}, "show": ["id"]}
    rig.apply(
        "policy", "second-look", effect="review", subject=anyone, actor=anyone, target=target, review=review
    )
    _, grant = await asyncio.gather(ask(1), answer(rig, "approved"))
    assert (grant["reason"], grant["shown"][0]["json"]) == ("it is fixed", "1")
    refusal, denied = await asyncio.gather(ask(2), answer(rig, "denied"), return_exceptions=True)
    assert (refusal.state, refusal.request_id) == ("denied", denied["id"])
