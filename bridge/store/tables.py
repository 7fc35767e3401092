"""The core's tables, opened together."""

from bridge.basics.running import Tasks
from bridge.config.home import Home
from bridge.store.chats import Chats
from bridge.store.claims import Claims
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.guest_uses import GuestUses
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.questions import Questions
from bridge.store.schedules import Schedules
from bridge.store.status import Status
from bridge.store.verdicts import Verdicts


class Store(Disk):
    """Holds the core's tables and claims. A change to them goes through `commit`, or `write` if it is to a file."""

    def __init__(self, home: Home, database: Database, status: Status, tasks: Tasks, owner_chat: str) -> None:
        super().__init__(home, database, status, tasks)
        sql = database.sql
        self.history = History(sql, owner_chat)
        self.projects = self.history.projects
        self.chats = Chats(sql)
        self.facts = Facts(sql)
        self.notices = Notices(sql, self.projects)
        self.questions = Questions(sql, self.notices)
        self.verdicts = Verdicts(sql)
        self.schedules = Schedules(sql)
        self.guest_uses = GuestUses(sql)
        self.claims = Claims(home)
