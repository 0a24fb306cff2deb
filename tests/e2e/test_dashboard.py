"""The dashboard in headless Chromium, and the rule for what it may show."""

from urllib.parse import urlencode

import pytest
from harness import HOST, Acl, Flag, Perm, op, wait_until
from harness.browser import open_browser
from harness.certificates import Authority
from harness.web import WITH_ADMIN, fetch

NAME = '<img src=x onerror="document.title=1"> & é#?%41+'
DATA = '</pre><script>document.title=2</script><b id="planted">'
ELSEWHERE = "127.0.0.2"


@pytest.fixture(scope="module")
def browser(module_lab):
    return open_browser(module_lab)


@pytest.fixture
def server(lab):
    return lab.standalone(settings=WITH_ADMIN)


def visit(browser, server):
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get(f"http://{HOST}:{server.admin_port}/")


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def wait_for_text(browser, selector, text):
    wait_until(lambda: text in texts(browser, selector), f"{selector} to show {text}")


def node(server, path, source=HOST):
    return fetch(server, "/dashboard/node?" + urlencode({"path": path}), source=source)


def insights(server, source=HOST):
    return fetch(server, "/dashboard/insights", source=source)


def test_markup_in_names_and_data_stays_text(browser, server, client):
    path = "/" + NAME
    client.create(path, DATA.encode())
    client.create(f"{path}/binary", b"\x00\xff<b>")
    client.get(path, watch=True)
    visit(browser, server)

    for selector in ("#largest .name", "#watched .name"):
        wait_for_text(browser, selector, path)
    assert any(path in evidence for evidence in texts(browser, ".evidence"))
    wait_for_text(browser, "#children .name", NAME)
    browser.execute_script("document.querySelector('#children a').click()")
    wait_for_text(browser, "#node pre", DATA)
    assert texts(browser, "#trail a") == ["root", NAME]
    assert texts(browser, "main img, main script, #planted") == []
    assert browser.title.startswith("Paddock")

    browser.find_element("id", "go").send_keys(f"{path}/binary\n")
    wait_for_text(browser, "#node pre", "0000  " + "00 ff 3c 62 3e".ljust(49) + "··<b>")
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(each["name"].startswith(browser.current_url.partition("#")[0])
                          for each in loaded)  # fmt: skip
    assert browser.get_log("browser") == []
    assert "default-src 'none'" in fetch(server, "/").headers["Content-Security-Policy"]


def test_the_page_follows_a_live_ensemble(lab, browser):
    ensemble = lab.ensemble(3, WITH_ADMIN)
    leader, (follower, other) = ensemble.leader(), ensemble.followers()
    client = leader.connect()
    client.create("/hot")
    client.run_all(op.create(f"/hot/{i:03}") for i in range(250))
    visit(browser, leader)
    wait_for_text(browser, "#quorum", "3 of 3 serving")
    assert texts(browser, "#members .badge") == [server.mode() for server in ensemble.servers]
    wait_for_text(browser, "#totals dd", "255")

    def charts_and_hot_path_show_the_load():
        client.run_all([op.get_data("/hot")] * 200 + [op.set_data("/hot", b"")])
        return len(texts(browser, ".line")) >= 7 and texts(browser, "#hottest .name") == ["/hot"]

    wait_until(charts_and_hot_path_show_the_load, "the load to show")
    browser.execute_script("document.querySelector('#hottest a').click()")
    wait_for_text(browser, "#children button", "Show more (50 left)")
    browser.execute_script("document.querySelector('#children button').click()")
    wait_for_text(browser, "#children .name", "249")
    assert texts(browser, "#children .name") == [f"{i:03}" for i in range(250)]

    other.kill()
    wait_for_text(browser, "#members .badge", "unreachable")
    wait_for_text(browser, ".evidence", f"member {other.myid}: it is not connected to the leader")
    seen = {row["id"]: row for row in fetch(follower, "/dashboard/members").json()}
    assert seen[str(follower.myid)]["is_self"] and "lag" in seen[str(follower.myid)]
    assert seen[str(leader.myid)]["state"] == "leader"
    leader.stop()
    wait_until(browser.find_element("id", "offline").is_displayed, "the page to say so")


@pytest.mark.sanitize
def test_only_what_an_anonymous_client_at_that_address_may_read_is_shown(server, client):
    client.login("ops:secret")
    readers = [Acl(Perm.ALL, "auth", ""), Acl(Perm.READ, "ip", ELSEWHERE)]
    client.create("/closed", b"classified" * 100, readers)
    client.create("/closed/inner", b"x" * 300_000)
    client.exists("/closed/inner", watch=True)

    def hot_for_the_reader():
        client.run_all([op.exists("/closed/inner")] * 200)
        assert b"closed" not in insights(server).body
        client.run_all([op.exists("/closed/inner")] * 200)
        return insights(server, ELSEWHERE).json().get("hottest")

    assert wait_until(hot_for_the_reader, "samples")[0]["path"] == "/closed/inner"
    shown = insights(server, ELSEWHERE).json()
    assert shown["watched"] == [{"path": "/closed/inner", "value": 1}]
    assert [each["path"] for each in shown["largest"]] == ["/closed/inner", "/closed"]
    assert any("/closed/inner" in finding["evidence"] for finding in shown["findings"])
    assert b"closed" not in insights(server).body

    assert node(server, "/").json()["children"][0] == {"name": "closed", "readable": False}
    refusal = node(server, "/closed")
    assert refusal.status == 403 and list(refusal.json()) == ["error"]
    assert node(server, "/closed", ELSEWHERE).json()["text"].startswith("classified")
    assert node(server, "/closed/inner").json()["truncated"]  # its own ACL is open
    assert [node(server, path).status for path in ("/none", "", "a", "/a/")] == [404, 400, 400, 400]


@pytest.mark.sanitize
@pytest.mark.parametrize("demand", ["authenticate", "use TLS"])
def test_nothing_is_shown_where_clients_must(lab, server, client, demand):
    client.create("/open", b"data")
    server.stop()
    if demand == "authenticate":
        server.settings.update({"enforce.auth.enabled": True, "enforce.auth.schemes": "digest"})
    else:
        authority = Authority(lab.root)
        server.settings.update(
            authority.settings("ssl.", authority.issue("server")),
            clientPort=None, clientPortAddress=None,
            secureClientPort=server.port, secureClientPortAddress=HOST,
        )  # fmt: skip
    server.launch()
    wait_until(lambda: server.output().count("the admin port is") == 2, "the admin port")
    wait_until(lambda: fetch(server, "/readyz").status == 200, "readiness")

    refusal = node(server, "/open")
    assert refusal.status == 403 and demand in refusal.json()["error"]
    shown = insights(server)
    assert b"/open" not in shown.body and shown.json()["findings"]


@pytest.mark.sanitize
def test_the_doctor_sees_a_herd_on_a_lock(server, client):
    client.create("/lock")
    client.create("/lock/n-", flags=Flag.EPHEMERAL | Flag.SEQUENTIAL)
    for _ in range(20):
        server.connect().children("/lock", watch=True)
    evidence = [finding["evidence"] for finding in insights(server).json()["findings"]]
    assert any("/lock" in lines and "20" in lines and "watch" in lines for lines in evidence)
