"""Every sentence that the agent can say, in English and Chinese."""

from typing import NamedTuple

from .actions import Action
from .state import Status


class Phrase(NamedTuple):
    en: str
    zh: str


SENTENCES = {
    Action.OFFER_HELP: Phrase(
        "Ask me about Beacon or Harbor, or ask for a follow-up.",
        "您可以咨询Beacon或Harbor，也可以申请跟进。",
    ),
    Action.ASK_UNIT: Phrase("Which organisation are you with?", "请问您的单位名称是什么？"),
    Action.ASK_CONTACT: Phrase("Who should we ask for?", "请问联系人怎么称呼？"),
    Action.ASK_CALL_PERMISSION: Phrase("May we call that number?", "可以拨打这个号码吗？"),
    Action.ASK_IM_PERMISSION: Phrase("May we message that account?", "可以给这个账号发消息吗？"),
    Action.ASK_PHONE: Phrase("What is your phone number?", "方便留个手机号吗？"),
    Action.ASK_ALT_CHANNEL: Phrase("What is your chat account?", "请问您的即时消息账号是什么？"),
    Action.ASK_PRODUCT_OPTION: Phrase("Which plan would you like?", "请问您选哪种付费方式？"),
    Action.EXPLAIN_CANNOT_SUBMIT: Phrase(
        "That is fine. I cannot send a request without that, but I can still answer questions.",
        "没关系。缺少这项信息就无法提交申请，您仍然可以继续咨询。",
    ),
    Action.REPORT_SUBMITTED_AND_SUMMARY: Phrase(
        "Your request has been submitted.", "您的申请已经提交。"
    ),
    Action.REPORT_UNCONFIRMED_AND_SUMMARY: Phrase(
        "I could not confirm that your request arrived, and will not send it twice.",
        "暂时无法确认申请是否送达，我不会重复发送。",
    ),
    Action.REPORT_FAILURE_SAFE: Phrase(
        'Your request did not go through. Say "try again" to resend it.',
        "申请没有发送成功。如需重新发送，请说“重试”。",
    ),
    Action.REPORT_ALREADY_SUBMITTED: Phrase(
        "Your request has been submitted already, and I cannot change it here.",
        "您的申请已经提交，这里无法再修改。",
    ),
}
ANSWERS = {
    "price": Phrase(
        "Beacon costs $20 a month and Harbor costs $35.", "Beacon每月20美元，Harbor每月35美元。"
    ),
    "trial": Phrase("Both products are free for 14 days.", "两款产品都可以免费试用14天。"),
    "other": Phrase("I only know about prices and trials.", "我只了解价格和试用方面的信息。"),
}
FACTS = {
    "unit": Phrase("Organisation: {}.", "单位：{}。"),
    "contact": Phrase("Contact: {}.", "联系人：{}。"),
    "phone": Phrase("Phone: {}.", "电话：{}。"),
    "alt_channel": Phrase("Chat account: {}.", "账号：{}。"),
    "product_option": Phrase("Plan: {}.", "付费方式：{}。"),
}
# Why a question is being asked again.
HINTS = {
    Status.INVALID: Phrase("That number does not look right.", "这个号码似乎不对。"),
    Status.CONFLICT: Phrase("I have two different answers.", "我收到了两个不同的说法。"),
}
PROMISES: dict[str | None, Phrase] = {
    "PHONE_CALL": Phrase("We will call you.", "我们会电话联系您。"),
    "IM": Phrase("We will message you.", "我们会发消息联系您。"),
}
REFERENCE = Phrase("Reference: {}.", "受理编号：{}。")
SEPARATOR = Phrase(" ", "")
