import pytest
from cryptography.exceptions import InvalidTag
from nacl import bindings as sodium

from ppsvm.audit.baselines.transfer import Receiver, Sender

MESSAGES = [f"the secret number {number}".encode() for number in range(5)]


@pytest.mark.parametrize("choice", range(len(MESSAGES)))
def test_the_receiver_opens_the_chosen_message_and_no_other(choice):
    sender = Sender()
    receiver = Receiver(sender.point, choice)
    ciphertexts = sender.answer(receiver.request, MESSAGES)
    assert receiver.open(ciphertexts.pop(choice)) == MESSAGES[choice]
    for other in ciphertexts:
        assert b"secret" not in other
        with pytest.raises(InvalidTag):
            receiver.open(other)


def test_equal_messages_are_encrypted_under_different_keys():
    sender = Sender()
    assert len(set(sender.answer(Receiver(sender.point, 1).request, [b"same"] * 4))) == 4


@pytest.mark.parametrize("choice", [0, 3])
def test_requests_are_fresh_points_whatever_the_choice(choice):
    point = Sender().point
    requests = [Receiver(point, choice).request for _ in range(200)]
    assert len(set(requests)) == 200
    assert all(map(sodium.crypto_core_ed25519_is_valid_point, requests))
    assert 50 < sum(request[0] & 1 for request in requests) < 150
