import pytest

from otel_timers.masking import mask, mask_metadata


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Unity.exe -accessToken abc -useHub", "Unity.exe -accessToken *** -useHub"),
        ("-hubSessionId 00-11 -x", "-hubSessionId *** -x"),
        ("-accessToken -Zk3_9aQ -x", "-accessToken *** -x"),
        ("-licensingIpc LicenseClient-A B C -useHub", "-licensingIpc *** -useHub"),
        ("-licensingIpc LicenseClient-A B", "-licensingIpc ***"),
        ("--api-key=abc --secret='a b' x", "--api-key=*** --secret=*** x"),
        ("--use-token --password abc", "--use-token --password ***"),
        ("WANDB_API_KEY=abc db.password=p x=1", "WANDB_API_KEY=*** db.password=*** x=1"),
        ("--env-args=--token=abc", "--env-args=--token=***"),
        ("['a', '--token', 'abc', 'b']", "['a', '--token', ***, 'b']"),
        ("http://user:abc@host/v1", "http://user:***@host/v1"),
    ],
)
def test_secret_values_are_masked(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text", ["learn keys.yaml --run-id=token", "--tokenizer gpt2 --max-tokens 5", "--token"]
)
def test_other_arguments_are_kept(text):
    assert mask(text) == text


def test_metadata_is_masked_by_key_and_by_content():
    metadata = {"api_key": "abc", "command": "x --token abc", "steps": 5}
    assert mask_metadata(metadata) == {"api_key": "***", "command": "x --token ***", "steps": 5}
