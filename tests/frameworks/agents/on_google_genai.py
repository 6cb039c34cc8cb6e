import shop
from google import genai

client = genai.Client()
config = {"system_instruction": shop.INSTRUCTIONS, "tools": [shop.find_order, shop.refund]}


def reply(text, conversation):
    chat = client.chats.create(model="gemini-2.5-flash", config=config)
    if not conversation.given["streamed"]:
        return chat.send_message(text).text
    return "".join(chunk.text or "" for chunk in chat.send_message_stream(text))
