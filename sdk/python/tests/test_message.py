import pytest

from waybill._message import take_subject_token
from waybill._wire.waybill.v1.receipt_pb import Dispatch, Receipt

SEND = Receipt(operation="SendMessage", dispatch=Dispatch(path="/incident/message:send"))
# Reading these and writing them again would change or refuse each.
NUMBERS = f"[1e400, 9007199254740993.0, 0.10000000000000000001, {'9' * 5000}]"


@pytest.mark.parametrize(
    ("metadata", "left"),
    [
        ('{"subject_token":"eyJ.a.b"}', "{}"),
        ('{"a":1 , "subject_token" : "eyJ.a.b" }', '{"a":1 }'),
        ('{ "subject\\u005ftoken":"eyJ.a.b" ,"z":"é"}', '{"z":"é"}'),
        ('{"a":",","subject_token":"eyJ.a.b","z":2}', '{"a":",","z":2}'),
    ],
)
def test_only_the_token_is_taken_out(metadata, left):
    def body(metadata):
        return f'{{"message":{{"parts":[{{"data":{NUMBERS}}}],"metadata":{metadata}}}}}'.encode()

    assert take_subject_token(SEND, body(metadata)) == ("eyJ.a.b", body(left))
