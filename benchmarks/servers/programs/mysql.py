"""MySQL. Its build has symbols, but no lines and no frame pointers."""

from __future__ import annotations

import shutil
import time
from subprocess import PIPE

from benchmarks.servers import plans
from benchmarks.servers.server import NativeServer, incident
from benchmarks.servers.site import HOST
from benchmarks.tools import BenchmarkError, output

_OPTIONS = ["--no-defaults", "--user=root", "--innodb-redo-log-capacity=8M"]


class MySQL(NativeServer):
    packages, executable = "mysql-server=9.6.0 mysql-client=9.6.0", "bin/mysqld"
    rate, heap_interval = 2, 23

    def arguments(self) -> list[str]:
        empty = self.prefix / "empty-data"  # It is made once, as that takes many seconds.
        if not empty.exists():
            making = [*_OPTIONS, "--initialize-insecure", f"--datadir={self.home}/empty"]
            output(self.prefix / self.executable, *making)
            shutil.move(self.home / "empty", empty)
        shutil.copytree(empty, self.home / "data")
        paths = [f"--datadir={self.home}/data", f"--socket={self.home}/socket"]
        network = [f"--bind-address={HOST}", f"--port={self.port}", "--mysqlx=OFF"]
        return [*_OPTIONS, *paths, *network, "--skip-log-bin", "--max-heap-table-size=1G"]

    def prepare(self) -> None:
        self._session("""
            CREATE DATABASE shop; SET cte_max_recursion_depth = 20000;
            CREATE TABLE shop.orders (id INT PRIMARY KEY, note VARCHAR(200))
            WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 20000)
            SELECT id, SHA2(id, 512) AS note FROM n;""")

    def work(self) -> None:
        query = "SELECT note FROM shop.orders WHERE id BETWEEN {0} AND {0} + 99 ORDER BY 1 LIMIT 5;"
        self._run("".join(query.format(first) for first in range(0, 20_000, 400)))

    def _client(self) -> list[str]:
        options = ["--no-defaults", "--user=root", f"--socket={self.home}/socket", "--unbuffered"]
        return [str(self.prefix / "bin/mysql"), *options]

    def _run(self, statements: str) -> None:
        output(*self._client(), "--execute", statements)

    def _session(self, statements: str) -> None:
        """Runs the statements in a session that stays open."""
        client = self.spawn(self._client(), stdin=PIPE, stdout=PIPE)
        assert client.stdin and client.stdout
        client.stdin.write(f"{statements} SELECT 'done';\n".encode())
        client.stdin.flush()
        if not client.stdout.readline():
            raise BenchmarkError(f"a statement failed on {self.name}")

    @incident(r"Prepared_statement|mysql_sql_stmt_prepare", plans.GROWING)
    def prepared_statements(self) -> None:
        """An application prepares a statement for each request, and never frees one."""
        query = "SELECT a.note FROM shop.orders a JOIN shop.orders b USING (id) WHERE a.id = ?"
        self._session("".join(f"PREPARE s{number} FROM '{query}';\n" for number in range(1200)))

    @incident(r"hp_get_new_block|heap_write|ha_heap::write_row", plans.TWO_OF_FOUR, plans.SINGLE)
    def memory_tables(self) -> None:
        """A job copies rows into MEMORY tables, and never drops them."""
        for _ in range(2):
            self._run(f"CREATE TABLE shop.t{time.time_ns()} ENGINE=MEMORY TABLE shop.orders")

    @incident(r"(?i)regex", plans.BUSY_OF_FOUR)
    def regex(self) -> None:
        """A report searches every row with a regular expression."""
        self._run("SELECT COUNT(*) FROM shop.orders WHERE note REGEXP '[a-f].*[0-9]z'")

    @incident(r"my_wildcmp|Item_func_like", plans.BUSY_OF_TWO)
    def like(self) -> None:
        """A search matches every row with a pattern that has several wildcards."""
        self._run("SELECT COUNT(*) FROM shop.orders WHERE note LIKE '%a%b%z%'")
