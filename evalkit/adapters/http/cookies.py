"""Keeps the cookies of a server on this machine as a browser does."""

import re

import httpx2

# Python's jar files them under "localhost.local", and sends no Secure cookie over plain HTTP.
_ATTRIBUTES = re.compile(r";\s*(secure|domain\s*=\s*\.?localhost)\s*(?=;|$)", re.IGNORECASE)


def keep_local(jar: httpx2.Cookies, response: httpx2.Response) -> None:
    for cookie in list(jar.jar):
        if cookie.secure or cookie.domain == ".localhost":
            jar.jar.clear(cookie.domain, cookie.path, cookie.name)
    lines = response.headers.get_list("set-cookie")
    headers = [("set-cookie", _ATTRIBUTES.sub("", line)) for line in lines]
    jar.extract_cookies(httpx2.Response(200, headers=headers, request=response.request))
