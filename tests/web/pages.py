"""Reads pages as a person would."""

import html
import json
import re
from html.parser import HTMLParser

from audit_assets.config import load_settings
from audit_assets.web.server import create_app

TOPICS = ("/", "/reliability", "/errors", "/cost", "/support", "/findings", "/alerts", "/dossier")
PAGES = (*TOPICS, "/sessions", "/review", "/compare", "/chargeback", "/periods", "/budgets", "/savings")


def browse(audit, **options):
    return create_app(load_settings(lake=str(audit.lake), config=str(audit.config)), **options).test_client()


def words(page):
    """Its text, on one line."""
    body = (page if isinstance(page, str) else page.text).partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def read(client, url):
    page = client.get(url)
    assert page.status_code == 200, words(page)
    return words(page)


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page if isinstance(page, str) else page.text)
    return found


def links(page, start=""):
    return [named["href"] for tag, named in elements(page) if tag == "a" and named["href"].startswith(start)]


def charts(page):
    """By title."""
    described = [json.loads(named["data-chart"]) for _, named in elements(page) if "data-chart" in named]
    return {chart["title"]: chart for chart in described}
