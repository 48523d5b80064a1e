"""A real Mosquitto, and a plain subscriber."""

import getpass
import json

import paho.mqtt.client as paho

from tests.support.processes import Process, free_port, listening, program, until


class Mosquitto(Process):
    def __init__(self, rig, settings="allow_anonymous true"):
        super().__init__(rig, "mosquitto")
        self.port, self.settings = free_port(), settings
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self):
        (self.folder / "conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\nset_tcp_nodelay true\n{self.settings}\n"
        )
        self.spawn(program("mosquitto"), "-c", "conf")
        until(lambda: listening(self.port))
        return self


class Subscriber:
    """A plain MQTT 3.1.1 client."""

    def __init__(self, rig, port, name=None, password=None, will=None, client_id=""):
        self.seen, self.answer, self.subscribed = [], None, False
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        if name:
            client.username_pw_set(name, password)
        if will:
            client.will_set(*will)
        client.on_connect = lambda _c, _d, _f, reason, _p: (
            client.subscribe("fundusbox/#", 1),
            setattr(self, "answer", reason),
        )
        client.on_subscribe = lambda *_: setattr(self, "subscribed", True)
        client.on_message = lambda _c, _d, message: self.seen.append(message)
        client.connect("127.0.0.1", port)
        client.loop_start()
        rig.stack.callback(client.disconnect)
        until(lambda: self.subscribed or (self.answer is not None and self.answer.is_failure))

    def of(self, kind):
        return [json.loads(message.payload) for message in list(self.seen) if message.topic.endswith(f"/{kind}")]

    def wait_for(self, kind, count=1):
        until(lambda: len(self.of(kind)) >= count)
        return self.of(kind)

    def publish(self, topic, payload, **options):
        self.client.publish(topic, payload, qos=1, **options).wait_for_publish(10)
