"""The extractor's vocabulary, in English and Chinese."""

import re

from .events import Kind


def pattern(source: str) -> re.Pattern[str]:
    # With ASCII, \b also falls between a Latin word and a Chinese character.
    return re.compile(source, re.IGNORECASE | re.ASCII)


CHAR = r"[^\s,.;:!?，。；：！？、]"
# Capitals are all that tells "we are Acme" from "we are interested".
NAME = rf"(?-i:(?:(?:Mr|Ms|Dr)\. )?[A-Z]{CHAR}+(?: [A-Z]{CHAR}+)*)"
HANDLE = r"[\w@-]+(?:\.[\w@-]+)*"
# A negation reaches a few words ahead, and never past punctuation.
NOT = r"(?:\b(?:no|not|never|stop|cannot)|n['’]t)(?: \w+){0,3} "
BU = rf"[不别]{CHAR}{{0,5}}"
CHAT = r"(?:\b(?:im|chat|wechat)\b|即时消息|微信)"

# How the user refers to each field when refusing or withdrawing it.
NOUNS = {
    "unit": r"(?:company|organi[sz]ation|单位|公司)",
    "contact": r"(?:name|姓名|联系人)",
    "phone": r"(?:(?:phone )?number|手机号|号码|电话)",
    "alt_channel": rf"(?:(?:{CHAT} ?)?(?:account|账号)|微信)",
}
REFUSE = rf"(?:{NOT}(?:give|share)(?: \w+){{0,2}} |{BU}(?:留|提供|透露){CHAR}{{0,3}}?)"
REMOVE = rf"(?:\b(?:delete|remove|forget)(?: \w+)? |删{CHAR}{{0,4}}?)"

# (kind, subject, pattern). The first rule to match a stretch of text owns it, so refusals
# come before the grants that they contain, and names before the products that they may hold.
SOURCES = [
    *((Kind.DECLINE, name, REFUSE + noun) for name, noun in NOUNS.items()),
    *((Kind.WITHDRAW, name, f"{REMOVE}{noun}|{noun}删") for name, noun in NOUNS.items()),
    (Kind.DENY, "PHONE_CALL", rf"{NOT}call|{BU}电话|电话不方便"),
    (Kind.DENY, "IM", rf"{NOT}(?:message|{CHAT})|{BU}{CHAT}"),
    (Kind.CANCEL, "followup", rf"{NOT}follow[ -]up|\bnever mind\b|{BU}(?:跟进|联系我)|算了"),
    (Kind.CANCEL, "followup", rf"{NOT}(?:try again|retry)|{BU}(?:重试|再试)"),
    (Kind.PROVIDE, "unit", rf"\b(?:we are|we['’]re|from|company is|work at) (?P<value>{NAME})"),
    (Kind.PROVIDE, "unit", rf"(?:我们是|单位是|公司是)(?P<value>{CHAR}+)"),
    (Kind.PROVIDE, "unit", rf"我是(?P<value>{CHAR}+)的"),
    (Kind.PROVIDE, "contact", rf"\b(?:I am|I['’]m|this is|name is|contact is) (?P<value>{NAME})"),
    (Kind.PROVIDE, "contact", rf"(?:联系人(?:是|改成|：)?|我叫)(?P<value>{CHAR}+)"),
    (Kind.PROVIDE, "contact", r"(?P<value>[一-鿿](?:先生|女士|经理))"),
    (Kind.PROVIDE, "alt_channel", rf"(?:account is |账号[是：]?|微信号[是：]?)(?P<value>{HANDLE})"),
    (Kind.PROVIDE, "phone", r"(?P<value>\+?\b\d[\d -]{3,}\d)"),
    (Kind.PROVIDE, "product_option", r"(?P<value>\bmonthly|\bannual|月付|年付)"),
    (Kind.GRANT, "PHONE_CALL", r"\bcall (?:me|us)\b|\bby phone\b|打电话|电话联系"),
    (Kind.GRANT, "IM", rf"\bmessage (?:me|us)\b|(?:\b(?:by|use) |用|加我){CHAT}"),
    (Kind.WISH, "followup", r"\bfollow[ -]up\b|\bcontact (?:me|us)\b|\bin touch\b|跟进|联系我"),
    (Kind.RETRY, "request", r"\btry again\b|\bretry\b|重试|再试"),
    (Kind.CHOOSE, "Beacon", r"\bbeacon\b"),
    (Kind.CHOOSE, "Harbor", r"\bharbor\b"),
    (Kind.ASK, "price", r"\bhow much\b|\bprice|多少钱|价格"),
    (Kind.ASK, "trial", r"\btrial\b|试用"),
]
RULES = [(kind, subject, pattern(source)) for kind, subject, source in SOURCES]

CORRECTION = pattern(r"\b(?:sorry|actually|instead)\b|说错|改成")
RESTATEMENT = pattern(rf"(?:\bI meant |应该是)(?P<value>{NAME}|{CHAR}+)")
QUESTION = pattern(r"[?？]|吗")
YES = pattern(r"^\s*(?:(?:yes|sure|ok)\b|可以|好的)")
NO = pattern(r"^\s*(?:no\b|不)")
BARE_NAME = pattern(rf"^\s*(?P<value>{NAME}|[一-鿿]+)[.。\s]*$")
BARE_HANDLE = pattern(rf"^\s*(?P<value>{HANDLE})[.。\s]*$")
BARE_ANSWERS = {"unit": BARE_NAME, "contact": BARE_NAME, "alt_channel": BARE_HANDLE}
