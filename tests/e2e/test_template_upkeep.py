"""What the server does for a template by itself: pooling it, mending it and upgrading it."""

import os

from harness.clock import eventually
from harness.guest import sh
from harness.registry import from_debian


def slots_of(server, image):
    links = [slot / "image" for slot in (server.data / "host/slots").iterdir()]
    return sum(os.path.realpath(link).endswith(image) for link in links)


def row_of(build):
    (row,) = build.server.query("SELECT * FROM builds WHERE id = ?", build.id)
    return row


def serving():
    start = "echo started >>~/starts; exec sleep 9999"
    return from_debian().set_start_cmd(start, "test -s ~/starts")


def test_the_pool_follows_demand_and_a_preloaded_template_is_warm_from_the_start(new_builder):
    builder = new_builder(pool_size=4, spare_slots=0)
    server, build = builder.server, builder.build(from_debian(), max_cpu_count=2)
    image = row_of(build)["image"]
    eventually(lambda: slots_of(server, image) == 2)
    for _ in range(3):
        build.create().kill()
    eventually(lambda: slots_of(server, image) == 4)

    server.stop()
    server.flags["preload"] = f"{build.name},absent"
    server.start()
    eventually(lambda: slots_of(server, image) == 2)
    assert "cannot preload 'absent'" in server.log()
    build.create(cpu_count=1).kill()
    eventually(lambda: slots_of(server, image) == 2)
    server.api.delete(f"/templates/{build.name}").raise_for_status()
    eventually(lambda: slots_of(server, image) == 0)


def test_damaged_memory_is_made_again_from_the_files(new_builder):
    builder = new_builder()
    server, build = builder.server, builder.build(serving())
    damaged = server.data / "host/artifacts" / row_of(build)["started_artifact"]
    server.stop()
    for file in (damaged / "memory").iterdir():
        os.truncate(file, 1)
    server.start()
    assert sh(build.create(), "cat ~/starts") == "started"
    assert row_of(build)["started_artifact"] != damaged.name
    # The cache held the same memory.
    assert sh(builder.build(serving()).create(), "cat ~/starts") == "started"


def test_after_an_upgrade_it_serves_at_once_and_moves_to_the_new_engine(new_builder):
    builder = new_builder()
    server, build = builder.server, builder.build(serving())
    old_kit = row_of(build)["kit"]
    server.upgrade()
    assert server.record(build.create().sandbox_id)["kit"] == old_kit
    eventually(lambda: row_of(build)["kit"] != old_kit)
    sandbox = build.create()
    assert server.record(sandbox.sandbox_id)["kit"] == row_of(build)["kit"]
    assert sh(sandbox, "cat ~/starts") == "started"


def test_small_steps_after_a_large_one_stay_small_and_all_stay_cached(new_builder):
    builder = new_builder(build_cache_mib=300)
    template = from_debian().run_cmd("head -c 50M /dev/urandom >large")
    for number in range(8):
        template = template.run_cmd(f"echo {number} >>small")
    builder.build(template)
    again = builder.build(template)
    assert again.cached() == [True] * 9
    assert sh(again.create(), "stat -c %s large; wc -l <small").split() == [str(50 << 20), "8"]


def test_a_build_that_outgrows_the_cache_keeps_its_first_steps_there(new_builder):
    builder = new_builder(build_cache_mib=80)
    template = from_debian().run_cmd("true").run_cmd("head -c 100M /dev/urandom >large")
    builder.build(template)
    assert builder.build(template).cached() == [True, False]
