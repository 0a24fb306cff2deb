"""The dashboard in headless Chromium, and the rule for what it may show."""

import re
import ssl
import threading
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import gethostname
from urllib.parse import quote, unquote, urlencode

import pytest
from harness import HOST, Acl, Flag, Perm, op, wait_until
from harness.browser import click, open_browser, texts, visit, wait_for_text
from harness.certificates import Authority
from harness.web import WITH_ADMIN, Answer, command, fetch
from selenium.webdriver import Keys

NAME = '<img src=x onerror="document.title=1"> & é#?%41+'
DATA = '</pre><script>document.title=2</script><b id="planted">'
DUBBO_URL = quote("dubbo://10.0.0.7:20880/org.example.Orders?methods=find,place&pad=", safe="")
ELSEWHERE = "127.0.0.2"


@pytest.fixture(scope="module")
def browser(module_lab):
    return open_browser(module_lab, "--ignore-certificate-errors")


@pytest.fixture
def server(lab):
    return lab.standalone(settings=WITH_ADMIN)


def open_page(browser, server, fragment=""):
    visit(browser, f"http://{HOST}:{server.admin_port}/{fragment}")


def facts(browser):
    return dict(zip(texts(browser, "#node dt"), texts(browser, "#node dd")))


def sign_in(browser, user, password):
    click(browser, "#sign")
    browser.find_element("id", "user").send_keys(user)
    browser.find_element("id", "password").send_keys(password + "\n")


def wait_for_states(browser, servers, states):
    expected = [states[server] for server in servers]
    wait_until(lambda: texts(browser, "#members .badge") == expected, f"the states {expected}")


def node(server, path, source=HOST):
    return fetch(server, "/dashboard/node?" + urlencode({"path": path}), source=source)


def insights(server, source=HOST):
    return fetch(server, "/dashboard/insights", source=source)


def test_markup_in_names_and_data_stays_text(browser, server, client):
    path = "/" + NAME
    client.create(path, DATA.encode())
    client.create(f"{path}/binary", b"\x00\xff<b>")
    client.get(path, watch=True)
    open_page(browser, server)

    for selector in ("#largest .name", "#watched .name"):
        wait_for_text(browser, selector, path)
    assert any(path in evidence for evidence in texts(browser, ".evidence"))
    wait_for_text(browser, "#children .name", NAME)
    click(browser, "#children a")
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


def test_the_leaders_page_under_load_and_when_its_server_freezes(lab, browser):
    ensemble = lab.ensemble(3, WITH_ADMIN)
    leader, (follower, other) = ensemble.leader(), ensemble.followers()
    client = leader.connect()
    long_path = "/" + DUBBO_URL.ljust(404, "x")
    client.run_all([op.create(long_path), op.create("/short")])
    open_page(browser, leader)
    wait_for_text(browser, "#quorum", "3 of 3 serving")
    assert texts(browser, "#members .badge") == [server.mode() for server in ensemble.servers]
    assert texts(browser, "#members td:last-child") == [
        "1" if server is leader else "0" for server in ensemble.servers
    ]
    wait_for_text(browser, "#totals div:first-child dd", leader.srvr_line("Node count"))

    def charts_and_hot_path_show_the_load():
        client.run_all(([op.get_data(long_path)] * 50 + [op.get_data("/short")]) * 8)
        client.run(op.set_data("/short", b""))
        return len(texts(browser, ".line")) >= 7 and texts(browser, "#hottest .name")

    assert wait_until(charts_and_hot_path_show_the_load, "the load")[0] == unquote(long_path)
    seen = {row["id"]: row for row in fetch(follower, "/dashboard/members").json()["members"]}
    assert seen[str(follower.myid)]["is_self"] and "lag" in seen[str(follower.myid)]
    assert seen[str(leader.myid)]["state"] == "leader"

    other.kill()
    wait_for_text(browser, ".evidence", f"member {other.myid}: it is not connected to the leader")
    assert texts(browser, "#quorum") == ["2 of 3 serving"]

    # The page's own clock is the one that counts: it must not wait for the request to time out.
    browser.execute_script("AbortSignal.timeout = () => undefined")
    leader.pause()
    wait_for_text(browser, "#mode .badge", "no answer")
    assert browser.find_element("id", "offline").is_displayed()
    leader.resume()
    wait_until(lambda: not browser.find_element("id", "offline").is_displayed(), "the recovery")


def without_client_ports(ensemble):
    for server in ensemble.servers:
        for member in ensemble.servers:
            line = f"{member.host}:{member.quorum_port}:{member.election_port}"
            server.settings[f"server.{member.myid}"] = line
    return ensemble.start()


def test_a_followers_page_without_client_ports_through_an_outage(lab, browser):
    ensemble = without_client_ports(lab.ensemble(3, WITH_ADMIN, start=False))
    leader, (survivor, other) = ensemble.leader(), ensemble.followers()
    leader.connect().create("/app", b"data")
    open_page(browser, survivor)
    states = {leader: "leader", survivor: "follower", other: "running"}
    wait_for_states(browser, ensemble.servers, states)
    assert texts(browser, "#quorum") == ["2 serving, 1 that only the leader can judge"]
    assert "urgent" not in texts(browser, "#findings .badge")

    other.kill()
    leader.kill()
    states = {leader: "unreachable", survivor: "not serving", other: "unreachable"}
    wait_for_states(browser, ensemble.servers, states)
    assert texts(browser, "#quorum") == ["0 of 3 serving"]
    blamed = re.findall(r"member (\d)", texts(browser, "[data-key=member-down] .evidence")[0])
    assert sorted(map(int, blamed)) == sorted([leader.myid, other.myid])
    assert texts(browser, "[data-key=no-leader]")

    browser.find_element("id", "go").send_keys("/app\n")
    wait_for_text(browser, "#node .empty", "This server is not serving.")
    leader.launch()
    wait_for_text(browser, "#node pre", "data")


@pytest.mark.sanitize
def test_members_without_client_ports_are_asked_at_the_same_port(lab):
    ensemble = lab.ensemble(3, WITH_ADMIN, start=False)
    for server in ensemble.servers:
        server.host, server.port = f"127.0.0.{10 + server.myid}", ensemble.servers[0].port
        server.settings.update(clientPortAddress=server.host, clientPort=server.port)
    without_client_ports(ensemble).leader()
    rows = fetch(ensemble.followers()[0], "/dashboard/members").json()["members"]
    assert [row["state"] for row in rows] == [server.mode() for server in ensemble.servers]


def test_a_stranger_sees_sums_and_an_operator_names_and_clients(lab, browser):
    audit = lab.root / "audit"
    server = lab.standalone(
        settings={**WITH_ADMIN, "audit.enable": True, "paddock.audit.file": audit}
    )
    client = server.connect().login("<b>ops</b>:sécret")
    client.run(op.set_acl("/", [Acl(Perm.ALL, "auth", ""), Acl(Perm.READ, "world", "anyone")]))
    client.create("/app", b"", [Acl(Perm.ALL, "auth", "")])
    client.create("/app/classified", b"data")
    reads = [op.exists(path, watch=True) for path in ("/app/classified", "/missing")]

    def under_load(selector, expected):
        client.pipeline(reads * 200)
        return sorted(texts(browser, selector)) == expected

    client.pipeline(reads * 400)
    open_page(browser, server)
    summed = "Protected or absent nodes, which only operators see"
    wait_until(lambda: under_load("#hottest .rest", [summed]), "the sum of the requests")
    assert texts(browser, "#watched .place") == [summed + "2"]
    assert texts(browser, "#largest .empty") == ["Nodes that you may not read are left out."]

    def is_a_strangers_page():
        shown = browser.page_source
        secrets = ("classified", "missing", hex(client.session_id))
        clients = browser.find_element("id", "clients")
        return not clients.is_displayed() and not any(secret in shown for secret in secrets)

    assert is_a_strangers_page()
    sign_in(browser, "<b>ops</b>", "wrong")
    wait_for_text(browser, "#identity", "<b>ops</b> · not an operator")
    assert is_a_strangers_page()
    click(browser, "#sign")

    sign_in(browser, "<b>ops</b>", "sécret")
    names = ["/app/classified", "/missing"]
    wait_until(lambda: under_load("#hottest .name", names), "the names")
    assert texts(browser, "#watched .place") == ["/app/classified1", "/missingabsent1"]
    wait_for_text(browser, "#client-rows td", hex(client.session_id))
    row = texts(browser, "#client-rows td")
    assert (len(row), row[2], row[6]) == (10, "digest:<b>ops</b>", "2")
    assert browser.get_log("browser") == [] and "sécret" not in browser.page_source
    assert browser.execute_script("return localStorage.length + sessionStorage.length") == 0
    click(browser, "#sign")
    assert is_a_strangers_page()

    statuses = [fetch(server, "/dashboard/clients", auth).status for auth in (None, "digest a:b")]
    assert statuses == [401, 403]
    outcomes = re.compile(r"operation=dashboard\t.*result=(\w+)")
    expected = ["success", "failure", "failure"]
    wait_until(lambda: outcomes.findall(audit.read_text()) == expected, "the audit lines")


def test_the_filter_finds_one_of_many_and_back_keeps_it(browser, server, client):
    client.create("/providers")
    names = [quote(f"dubbo://10.0.{i // 100}.{i % 100}:20880/a.B", safe="") for i in range(20_000)]
    client.run_all(op.create(f"/providers/{name}") for name in names)
    open_page(browser, server, "#/providers")
    wait_for_text(browser, "#children button", "Show more (19,800 left)")
    click(browser, "#children button")
    wait_for_text(browser, "#children button", "Show more (19,600 left)")
    assert texts(browser, "#children .name") == [unquote(name) for name in sorted(names)[:400]]

    browser.find_element("id", "filter").send_keys("//10.0.167.3:")
    wait_for_text(browser, "#matches", "1 of 20,000")
    assert texts(browser, "#children .name") == ["dubbo://10.0.167.3:20880/a.B"]
    click(browser, "#children a")
    wait_for_text(browser, "#path", f"/providers/{names[16703]}")
    assert browser.find_element("id", "filter").get_property("value") == ""
    browser.back()
    wait_for_text(browser, "#matches", "1 of 20,000")
    assert browser.find_element("id", "filter").get_property("value") == "//10.0.167.3:"
    browser.find_element("id", "filter").send_keys("x")
    wait_for_text(browser, "#children .empty", "No child matches.")


def test_a_link_opens_on_its_node_and_refreshes_keep_focus_and_selection(lab, browser):
    server = lab.standalone(settings={**WITH_ADMIN, "extendedTypesEnabled": True})
    client = server.connect().login("ops:secret")
    acl = [Acl(Perm.ALL, "auth", ""), Acl(Perm.READ, "world", "anyone")]
    client.run_all([op.create_container("/a b", b"\x01\x02", acl), op.create_ttl("/ttl", 600_000)])
    client.create("/a b/m", flags=Flag.EPHEMERAL)
    stat = client.get("/a b")[1]
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    open_page(browser, server, "#/a%20b")
    wait_for_text(browser, "#node pre", "0000  " + "01 02".ljust(49) + "··")
    created = datetime.fromtimestamp(stat.ctime // 1000, timezone(timedelta(hours=5.5)))
    assert facts(browser) == {
        "Kind": "container", "Owner": "–", "Size": "2 B", "Children": "1",
        **dict.fromkeys(("Created", "Modified"), f"{created:%Y-%m-%d %H:%M:%S} UTC+05:30"),
        **{name: str(getattr(stat, name)) for name in ("version", "cversion", "aversion")},
        **{name: hex(getattr(stat, name)) for name in ("czxid", "mzxid", "pzxid")},
        "ACL": "digest:ops read, write, create, delete, admin" + "world:anyone read",
    }  # fmt: skip
    assert [node(server, path).json()["kind"] for path in ("/", "/ttl", "/a b/m")] == [
        "persistent", "TTL", "ephemeral"
    ]  # fmt: skip
    wait_until(lambda: texts(browser, "#verdict") != [""], "the panels above to fill")
    in_view = "return document.querySelector('#node pre').getBoundingClientRect().bottom"
    wait_until(lambda: browser.execute_script(f"{in_view} <= innerHeight"), "the node in view")

    browser.find_element("id", "copy").click()
    wait_for_text(browser, "#copy", "Copied")
    browser.find_element("id", "go").send_keys(Keys.CONTROL, "v")
    assert browser.find_element("id", "go").get_property("value") == "/a b"

    browser.execute_script("""window.focused = document.querySelector("#children a");
        focused.focus();
        getSelection().selectAllChildren(document.querySelector("#largest .name"));""")
    client.run_all([op.create("/a b/first"), op.create("/larger", b"xxx")])
    wait_for_text(browser, "#children .name", "first")
    wait_for_text(browser, "#largest .name", "/larger")
    assert texts(browser, "#largest .name") == ["/larger", "/a b"]
    kept = "return [document.activeElement === focused, focused.title, String(getSelection())]"
    assert browser.execute_script(kept) == [True, "/a b/m", "/a b"]


def start_proxy(lab, server, upstream_tls=None, own_tls=None):
    """One that changes the Host header. /elsewhere is an empty page, as of another site."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = Answer(200, {"Content-Type": "text/html"}, b"")
            if self.path != "/elsewhere":
                headers = {name: value for name, value in self.headers.items() if name != "Host"}
                answer = fetch(server, self.path, tls=upstream_tls, headers=headers)
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer.body)

    proxy = ThreadingHTTPServer((HOST, lab.port()), Proxy)
    if own_tls:
        proxy.socket = own_tls.wrap_socket(proxy.socket, True, do_handshake_on_connect=False)
    threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
    lab.cleanup.callback(proxy.server_close)
    lab.cleanup.callback(proxy.shutdown)
    return proxy.server_port


def test_other_sites_cannot_use_an_operators_browser(lab, browser):
    server = lab.standalone(settings={**WITH_ADMIN, "paddock.admin.hostNames": "a, *.corp.test"})
    client = server.connect()
    client.create("/open", b"data")
    client.run(op.set_acl("/", [Acl(Perm.ALL, "ip", HOST)]))
    assert fetch(server, "/commands/connections", "ip").status == 200
    status_of = """const [url, options, done] = arguments;
        fetch(url, options).then((answer) => done(answer.status), () => done("blocked"));"""

    # A page whose name leads to the server. Scripts can run in the refusal only if told to.
    browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
    lab.cleanup.callback(browser.execute_cdp_cmd, "Page.setBypassCSP", {"enabled": False})
    visit(browser, f"http://rebound.test:{server.admin_port}/")
    assert "paddock.admin.hostNames" in browser.page_source
    disguise = {"Accept-Language": "", "User-Agent": "curl", "Sec-Fetch-Mode": "cors"}
    options = {"headers": {"Authorization": "ip", "X-Own-Page": "1", **disguise}}
    for route in fetch(server, "/routes").body.decode().split():
        status = browser.execute_async_script(status_of, route, options)
        assert status == (200 if route in ("/healthz", "/readyz") else 403), route

    # Another site, by a name that gets Sec-Fetch headers and by one that does not.
    proxy_port = start_proxy(lab, server)
    visit(browser, f"http://other.test:{proxy_port}/elsewhere")
    for host in (HOST, "zk.corp.test"):
        reset = f"http://{host}:{server.admin_port}/commands/set_trace_mask?traceMask=1"
        for options in (
            {"mode": "no-cors", "referrerPolicy": "no-referrer"},
            {"headers": {"X-Own-Page": "1", "Authorization": "ip"}},
        ):
            assert browser.execute_async_script(status_of, reset, options) == "blocked"
    browser.execute_script("location = arguments[0]", reset)
    wait_until(lambda: "it is for operators" in browser.page_source, "the refusal of a link")
    assert command(server, "get_trace_mask")["tracemask"] != 1

    for authority in (f"zk.corp.test:{server.admin_port}", f"proxy.test:{proxy_port}"):
        visit(browser, f"http://{authority}/#/open")
        wait_for_text(browser, "#node pre", "data")
    sign_in(browser, "any", "one")
    wait_for_text(browser, "#identity", "any · operator")


@pytest.mark.sanitize
def test_programs_may_use_any_host_name_and_browsers_only_known_ones(server):
    def status(host, path="/metrics", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return fetch(server, path, headers={"Host": host, **headers}).status

    assert status("zk.example.com:8080") == 200
    known = ("zk2:8080", "LOCALHOST", "[::1]:80", "zk-0.zk.ns.svc.cluster.local.", gethostname())
    for host in known:
        assert status(host, Accept_Language="en") == 200, host
    for host in ("zk.example.com", "localhost.example.com", "127.0.0.1.example.com", "x.nonlocal"):
        assert status(host, Accept_Language="") == 403, host
    behind_https = {"Accept_Language": "en", "Sec_Fetch_Mode": "cors"}
    assert status("zk.example.com", **behind_https, Sec_Fetch_Site="same-origin") == 200
    assert status("zk.example.com", **behind_https, Sec_Fetch_Site="same-site") == 403
    assert status("zk2", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200

    # As if a proxy had added the credential.
    foreign = {"Origin": "http://other.test"}
    assert fetch(server, "/commands/snapshot", "ip", headers=foreign).status == 401
    assert b"other web sites" in fetch(server, "/commands/restore", "ip", b"", headers=foreign).body
    assert fetch(server, "/dashboard/node?path=/", headers=foreign).status == 403
    assert fetch(server, "/commands/snapshot", "ip").status == 200


def test_signing_in_with_a_certificate(lab, browser):
    authority = Authority(lab.root)
    credential = authority.issue("server")
    server = lab.standalone(settings={
        **WITH_ADMIN, **authority.settings("ssl.quorum.", credential), "admin.forceHttps": True,
        "admin.needClientAuth": True, "X509AuthenticationProvider.superUser": "CN=ops",
    })  # fmt: skip
    client = server.connect()
    # Chromium takes certificates only from a database of its own, so the proxy shows it.
    own_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own_tls.load_cert_chain(credential.pem)
    port = start_proxy(lab, server, authority.client_context(authority.issue("ops")), own_tls)
    visit(browser, f"https://proxy.test:{port}/")
    wait_for_text(browser, "#quorum", "1 of 1 serving")
    assert not browser.find_element("id", "clients").is_displayed()
    click(browser, "#sign")
    browser.find_element("id", "by-certificate").click()
    wait_for_text(browser, "#client-rows td", hex(client.session_id))
    visit(browser, "about:blank")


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
