"""The parts of the clinic's casework, joined."""

from appliance.cases.chair import Chair
from appliance.cases.filing import Files
from appliance.cases.follow_up import FollowUp
from appliance.cases.latest import Latest
from appliance.cases.recording import Recorder
from appliance.cases.results import Results
from appliance.config import Config
from appliance.store.database import Store


class Clinic:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        store.claim(config.device)
        self.chair, self.latest = Chair(config.page.chair_minutes), Latest(store)
        self.results = Results(store, config)
        self.files, self.follow_up = Files(self.results), FollowUp(self.results)
        self.recorder = Recorder(self.files, self.chair)
