"""Without the token, or from another host or page, nothing is shown and nothing runs."""

import pytest

PAGES = ["/", "/add", "/sensors/s", "/sensors/s/edit", "/signals", "/consumers", "/metrics"]


@pytest.fixture
def ran(configure):
    """The file that the sensor `s` makes when it runs."""
    return configure("sensors:\n  s: {script: touch}\n", touch="touch ran\n") / "ran"


def test_a_missing_or_wrong_token_shows_and_runs_nothing(anonymous, client, ran):
    wrong = [{}, {"Authorization": "Bearer no"}, {"Authorization": "Bearer"}, {"Cookie": "sensorium-8790="}]
    for headers in wrong:
        assert {anonymous.get(path, headers=headers).status_code for path in PAGES} == {401}
        assert anonymous.post("/sensors/s/test", headers=headers).status_code == 401
    refused = anonymous.get("/?token=é")
    assert (refused.status_code, refused.cookies) == (401, {})
    assert not ran.exists()
    assert {client.get(path).status_code for path in PAGES} == {200}
    assert client.post("/sensors/s/test").status_code == 200
    assert ran.exists()


@pytest.mark.parametrize(
    "path", ["/incidents/1/acknowledge", "/incidents/1/give-back", "/incidents/1/resolve", "/sensors/s/drill"]
)
def test_incidents_and_drills_need_a_post_with_the_token(anonymous, client, ran, path):
    assert anonymous.post(path).status_code == 401
    assert client.post(path, headers={"Origin": "null"}).status_code == 403
    assert client.get(path).status_code == 404


def test_a_programs_cookie_only_reads(anonymous, client, ran):
    cookie = anonymous.get(f"/?token={client.token}").headers["set-cookie"]
    assert cookie.startswith("sensorium-8790=") and "HttpOnly" in cookie and "SameSite=Strict" in cookie
    pages = [anonymous.get(path) for path in PAGES]
    assert {page.status_code for page in pages} == {200}
    assert not any(client.token in text for text in (cookie, *(page.text for page in pages)))
    as_bearer = {"Authorization": f"Bearer {anonymous.cookies['sensorium-8790']}"}
    for headers in ({}, {"Origin": "http://127.0.0.1:8790"}, as_bearer):
        assert anonymous.post("/sensors/s/test", headers=headers).status_code == 401
    assert anonymous.get("/?token=planted").status_code == 401
    assert not ran.exists()


@pytest.mark.parametrize("browser", [{"Sec-Fetch-Site": "none"}, {"User-Agent": "Mozilla/5.0 (an old one)"}])
def test_a_browsers_cookie_reads_nothing_since_other_ports_get_it_too(anonymous, client, ran, browser):
    assert "tbody" in anonymous.get(f"/?token={client.token}", headers=browser).text
    assert {anonymous.get(path).status_code for path in PAGES} == {401}
    (loader,) = {anonymous.get(path, headers={"Accept": "text/html"}).text for path in PAGES}
    assert "/static/loader.js" in loader and client.token not in loader
    assert anonymous.get("/static/loader.js").status_code == 200
    assert anonymous.get("/static/%2e%2e/metrics").status_code == 404
    assert anonymous.get("/?token=planted", headers={"Accept": "text/html"}).status_code == 401
    assert anonymous.post("/sensors/s/test", headers={"Accept": "text/html"}).status_code == 401
    assert not ran.exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example:8790"},
        {"Host": "localhost.elsewhere.example:8790"},
        {"Host": "elsewhere.example:8790", "Origin": "http://elsewhere.example:8790"},
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(client, ran, headers):
    assert client.get("/", headers=headers).status_code == 403
    assert client.post("/sensors/s/test", headers=headers).status_code == 403
    assert not ran.exists()


def test_every_answer_has_the_content_policy(client, anonymous):
    answers = [client.get(path) for path in ("/", "/static/page.js", "/nowhere", "/sensors/none")]
    for answer in (*answers, anonymous.get("/")):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_body_that_is_too_large_or_of_no_stated_length_is_refused(client):
    assert client.post("/add", content=b"x" * (2 * 2**20 + 1)).status_code == 413
    assert client.post("/add", content=iter([b"name=x"])).status_code == 413


def test_a_weak_token_and_a_port_in_use_are_named(cli, monkeypatch):
    from sensorium.system.serving import bind

    with bind("127.0.0.1", 0) as taken:
        assert "the port is in use" in cli("web", "--port", taken.getsockname()[1], status=1).stderr
    monkeypatch.setenv("SENSORIUM_WEB_TOKEN", "short")
    assert "SENSORIUM_WEB_TOKEN must be" in cli("web", status=2).stderr
