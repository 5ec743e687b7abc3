import json

import pytest

import waybill
from rig import ROOT

URLS = json.loads((ROOT / "sdk/testdata/gateway-urls.json").read_text(encoding="utf-8"))
USERS = [
    lambda gateway: waybill.Guard(gateway, "http://agent.example.com"),
    lambda gateway: waybill.TokenSource(gateway, agent_jwt=lambda: "jwt"),
]


@pytest.mark.parametrize("use", USERS)
def test_plain_http_is_for_loopback_or_behind_tls(use):
    for url in URLS["private"]:
        use(url)
    for url in URLS["exposed"]:
        with pytest.raises(ValueError, match="must be https or a loopback address"):
            use(url)
        use(waybill.Gateway(url, behind_tls=True))


@pytest.mark.parametrize("use", USERS)
def test_a_url_with_a_password_is_refused_and_not_quoted(use):
    with pytest.raises(ValueError, match=r"must be an http or https URL with no user name or password$"):
        use(URLS["withPassword"])
