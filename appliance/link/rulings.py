"""The orders that change how photographs are screened. The daemon follows before its next capture."""

from appliance.cameras import decisions
from appliance.common.errors import UserError
from appliance.config import Config
from appliance.link import updates
from appliance.protocol.messages import Ruling, Withdrawal
from appliance.store import cameras, outbox
from appliance.store.database import Store


def obey(store: Store, config: Config, order: Ruling | Withdrawal) -> None:
    refused = None
    with store.transaction():
        try:
            if isinstance(order, Withdrawal):
                updates.withdraw(store, config, order.bundle)
            else:
                bundle = cameras.bundle_in_use(store)
                decisions.rule(store, order.action, order.camera, bundle, order.calibration, "hub")
        except UserError as error:
            refused = str(error)
        outbox.acknowledge(store, order.id, refused)
