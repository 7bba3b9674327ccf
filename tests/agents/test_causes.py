import pytest

from fleetrules.agents.causes import cause_of

QUOTA = "You exceeded your current quota, please check your plan and billing details."
ERRORS = {
    "login": [
        "Incorrect API key provided: sk-abc",
        "API key not valid. Please pass a valid API key.",
        "OAuth token has expired. Please obtain a new token.",
        "Your access token could not be refreshed. Please log out and sign in again.",
        "Error code: 401 - {'error': 'no'}",
        "API Error: 403 Request not allowed",
        "402 Insufficient credits",
        "Invalid bearer token",
        "unexpected status 401 Unauthorized: Incorrect API key provided: test_abc",
        '401 {"error":{"message":"Bad credentials"}}',
        'Authentication failed for "anthropic". Credentials may have expired',
        f"429 {QUOTA}",
    ],
    "limit": [
        f"{QUOTA} See https://ai.google.dev/gemini-api/docs/rate-limits.",
        "Claude AI usage limit reached|1900000000",
        "You've hit your weekly limit · resets Monday",
        "This request would exceed your account's rate limit.",
        "403 Usage limit reached",
        "API Error: 400 You have reached your specified API usage limits.",
    ],
    "outage": [
        "Overloaded",
        "API Error: 500 Internal server error",
        "502 Bad Gateway",
        "API Error: Repeated 529 Overloaded errors",
        '{"type":"error","error":{"type":"api_error","message":"Internal server error"}}',
        "upstream connect error or disconnect/reset before headers",
        "Request timed out.",
        "getaddrinfo ENOTFOUND api.anthropic.com",
        "stream disconnected before completion: reset",
    ],
    "no_model": [
        'API Error: 404 {"type":"error","error":{"type":"not_found_error","message":"model: old"}}',
        "The model `old-1` does not exist or you do not have access to it.",
        "models/old-1 is not found for API version v1beta",
        "404 model 'qwen' not found",
        "400 acme/old-1 is not a valid model ID",
    ],
    None: [
        "",
        "Error: 404 Not Found",
        "app.errors.ModelNotFoundError: Invoice 7",
        "LookupError: no such model: billing.Invoice",
        "LookupError: model 'User' not found",
        'Warning: Model "new-1" not found for provider "acme". Using custom model id.',
        "agent exited",
        "npm ci failed",
        "npm error code E401",
        "npm ERR! 429 Too Many Requests",
        "FAILED tests/test_login.py::test_key - invalid api key",
        "AssertionError: expected 200, got 401 Unauthorized",
        "401 tests passed, 2 did not",
        "error: 500 files are not formatted",
        "line 429: syntax error",
        "gh: Bad credentials (HTTP 401)",
        "HTTP 401: Requires authentication",
        "You are not logged into any GitHub hosts. To log in, run: gh auth login",
        "API rate limit exceeded for user ID 1",
        "fatal: Authentication failed for 'https://example.invalid/app.git'",
        "fatal: unable to access 'https://example.invalid/': The requested URL returned error: 503",
        "git@example.invalid: Permission denied (publickey).",
        "connect ECONNREFUSED 127.0.0.1:5432",
        "write failed: Disk quota exceeded",
        "TypeError: fetch failed",
        "the function is overloaded",
        "API Error: 400 prompt is too long",
    ],
}


@pytest.mark.parametrize(
    ("text", "cause"), [(text, cause) for cause, texts in ERRORS.items() for text in texts]
)
def test_by_its_words(text, cause):
    assert cause_of(text) == cause


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("no", 401, "login"),
        ("Bad credentials", 401, "login"),  # from a provider, since it has a status
        ("no", 429, "limit"),
        ("insufficient_quota", 429, "login"),
        ("no", 529, "outage"),
        ("no", 404, "no_model"),
    ],
)
def test_by_its_status(text, status, cause):
    assert cause_of(text, status) == cause
