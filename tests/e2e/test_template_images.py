"""Where a template's image comes from, and what becomes of it."""

import base64
import gzip
import json
import os
import random
import subprocess
import tarfile
from dataclasses import replace
from urllib.parse import quote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from e2b import Template
from harness import images
from harness.guest import Terminal, sh
from harness.images import Layer, debian, file, folder, hard_link, oci_archive, symlink
from harness.registry import GCP_KEY, PASSWORD, password_registry, token_registry, unique
from harness.server import berth
from harness.settings import MIB
from harness.wire import refusal


def of(name, *credentials):
    return Template().from_image(name, *credentials)


def labelled(text, **changes):
    return replace(debian().adding(file("label", text)), **changes)


def label(builder, template):
    return sh(builder.launch(template), "cat /label")


class TestDistributions:
    @pytest.mark.parametrize("image", [debian, images.ubuntu, images.alpine, images.root_only])
    def test_each_gets_what_the_sdks_need(self, builder, registry, tmp_path, image):
        tool = file("opt/bin/tool", "#!/bin/sh\necho found\n", 0o755)
        name = registry.push(image().adding(tool).setting(Env=[f"PATH=/opt/bin:{images.PATH}"]))
        (tmp_path / "copied").write_text("copied\n")
        template = Template(file_context_path=tmp_path).from_image(name).copy("copied", "copied")
        build = builder.build(template.run_cmd("tool >>copied; touch /tmp/scratch"))
        warnings = [entry["message"] for entry in build.entries() if entry["level"] == "warn"]
        assert "sudo" in "".join(warnings)

        sandbox = build.create()
        assert sh(sandbox, "cat copied") == "copied\nfound"
        assert sh(sandbox, "echo $(id -un) $(id -gn) $PWD ${BASH_VERSION:+bash} $(tool)") == (
            "user user /home/user bash found"
        )
        assert sh(sandbox, "echo $(id -u) $HOME $(tool)", user="root") == "0 /root found"
        assert sh(sandbox, "cut -d: -f3 /etc/passwd").split().count(sh(sandbox, "id -u")) == 1
        assert "NOPASSWD" in sh(sandbox, "grep -rhs ^user /etc/sudoers* || true", user="root")
        sandbox.files.write("new/file", "text")
        assert sh(sandbox, "stat -c %U . new/file") == "user\nuser"
        terminal = Terminal(sandbox)
        terminal.type("tool\n")
        terminal.until("found")

    def test_a_folder_that_only_root_can_enter_is_no_obstacle(self, builder, registry):
        private = debian().adding(folder("private", 0o700))
        rooted = builder.launch(of(registry.push(private.setting(WorkingDir="/private"))))
        assert sh(rooted, "echo $(id -u) $PWD") == "0 /private"
        moved = of(registry.push(private)).set_workdir("/private/app").set_user("user")
        assert sh(builder.launch(moved), "pwd") == "/home/user"

    def test_one_without_variables_gets_a_path(self, builder, registry):
        sandbox = builder.launch(of(registry.push(images.root_only())).run_cmd("ls /"))
        assert "/bin" in sh(sandbox, "echo $PATH").split(":")

    @pytest.mark.parametrize(
        ("user", "ids"),
        [("ubuntu", "1000:1000"), ("1000", "1000:1000"), ("1234:5678", "1234:5678"), ("0", "0:0")],
    )
    def test_its_variables_user_and_folder_hold(self, builder, registry, user, ids):
        variables = [f"PATH={images.PATH}", "A=b=c $PATH", "EMPTY="]
        image = images.ubuntu().setting(User=user, WorkingDir="/srv/absent", Env=variables)
        command = 'echo "$(id -u):$(id -g) $PWD $A ${EMPTY-unset}."'
        sandbox = builder.launch(of(registry.push(image)).run_cmd(f"{command} >/tmp/seen"))
        expected = f"{ids} /srv/absent b=c $PATH ."
        assert [sh(sandbox, command), sh(sandbox, "cat /tmp/seen")] == [expected, expected]
        sandbox.files.write("/tmp/written", "")
        assert sh(sandbox, "stat -c %u:%g /tmp/written") == ids


class TestLayers:
    def test_they_are_applied_in_order_whatever_their_compression(self, builder, registry):
        long = f"d/{'l' * 200}/naïve 文件"
        image = (
            debian()
            .adding(
                *(file(f"d/{name}", "old") for name in ("kept", "gone", "changed", "to-folder")),
                *(file(f"d/{name}/old") for name in ("opaque", "removed", "to-file")),
                file("d/original", "linked"),
                hard_link("d/twin", "d/original"),
                file(long, mode=0o4711, uid=1234, gid=5678),
                symlink("d/absolute", "/opt"),
                compression="zstd",
            )
            .adding(
                file("./d/.wh.gone"),
                file("d/.wh.removed"),
                file("d/opaque/before"),
                file("d/opaque/.wh..wh..opq"),
                file("d/opaque/later"),
                file("d/changed", "new"),
                file("d/to-file"),
                folder("d/to-folder"),
                file("d/to-folder/inner"),
                compression=None,
            )
            .adding(file("bin/through", "relative"), file("d/absolute/through", "absolute"))
        )
        sandbox = builder.launch(of(registry.push(image)))
        assert sh(sandbox, "cd /; find d -type f | LC_ALL=C sort").splitlines() == [
            *("d/changed", "d/kept", long, "d/opaque/before", "d/opaque/later", "d/original"),
            *("d/to-file", "d/to-folder/inner", "d/twin"),
        ]
        sh(sandbox, "[ -L /bin -a ! -e /d/removed -a /d/twin -ef /d/original ]")
        assert sh(sandbox, "cat /d/changed /d/twin") == "newlinked"
        assert sh(sandbox, "cat /usr/bin/through /opt/through") == "relativeabsolute"
        assert sh(sandbox, f"stat -c '%a %u:%g %Y' '/{long}'") == "4711 1234:5678 1700000000"

    def test_random_ones_give_what_applying_them_in_turn_would(self, builder, registry):
        chance = random.Random(int(os.environ.get("BERTH_TEST_SEED", 1)))
        image, expected = debian(), {}  # From a path to its text, or to None for a folder.

        def remove(under):
            for path in [path for path in expected if f"{path}/".startswith(under)]:
                del expected[path]

        for number in range(30):
            members = []
            # As in a real layer, the changes are in separate folders and each lists its parents.
            for top in chance.sample(range(6), 4):
                *above, name = ["r", str(top), *chance.choices("ab", k=chance.randint(1, 3))]
                parents = ["/".join(above[: i + 1]) for i in range(len(above))]
                members += map(folder, parents)
                expected |= dict.fromkeys(parents)
                path, text = f"{parents[-1]}/{name}", f"{number}-{top}"
                change = chance.choice(["write", "write", "write", "remove", "replace all"])
                remove(f"{path}/")
                if change == "replace all":
                    remove(f"{parents[-1]}/")
                    expected[parents[-1]] = None
                    pair = [file(path, text), file(f"{parents[-1]}/.wh..wh..opq")]
                    members += chance.sample(pair, 2)
                else:
                    gone = change == "remove"
                    members.append(file(f"{parents[-1]}/.wh.{name}") if gone else file(path, text))
                if change != "remove":
                    expected[path] = text
            image = image.adding(*members)

        listing = "shopt -s globstar; cd /; for p in r/**; do echo ${p%/} $(cat $p 2>&-); done"
        found = sh(builder.launch(of(registry.push(image))), listing).splitlines()
        assert set(found) == {f"{path} {text or ''}".strip() for path, text in expected.items()}

    def test_a_link_to_a_path_of_the_host_leads_to_the_images_own(
        self, builder, registry, tmp_path
    ):
        image = debian().adding(folder(str(tmp_path).lstrip("/")), symlink("link", tmp_path))
        image = image.adding(file("link/new", "inside"))
        assert sh(builder.launch(of(registry.push(image))), f"cat {tmp_path}/new") == "inside"
        assert list(tmp_path.iterdir()) == []


class TestRegistries:
    @pytest.mark.parametrize("oci", [True, False], ids=["oci", "docker"])
    def test_the_image_for_this_processor_is_taken_from_an_index(self, builder, registry, oci):
        other = labelled("other", oci=oci, architecture="arm64")
        assert label(builder, of(registry.push(other, labelled("ours", oci=oci)))) == "ours"

    def test_a_tag_is_resolved_at_each_build_and_a_digest_stays(self, builder, registry):
        name, first = unique(), labelled("first")
        for image, text in ((first, "first"), (labelled("second", oci=False), "second")):
            registry.push(image, name=f"{name}:1.0")
            assert sh(builder.launch(of(f"{name}:1.0").run_cmd("cp /label .")), "cat label") == text
        assert label(builder, of(f"docker.io/library/{name}@{first.manifest.digest}")) == "first"
        assert label(builder, of(f"mirrored.test/library/{name}:1.0")) == "second"

    def test_a_password_is_needed_each_time_and_kept_nowhere(self, new_builder, registry, internet):
        builder = new_builder(**internet.flags)
        server, name = builder.server, registry.push(labelled("private"))
        with password_registry(registry, internet) as private:
            name = f"spare.test:{private.port}/{name}"
            build = builder.build(of(name, "alice", PASSWORD).run_cmd("env"))
            assert sh(build.create(), "cat /label") == "private"
            for credentials in ((), ("alice", f"not-{PASSWORD}")):
                assert "credentials" in builder.start(of(name, *credentials)).failure("base")
        secrets = [PASSWORD, base64.b64encode(f"alice:{PASSWORD}".encode()).decode()]
        told = json.dumps([build.status() for build in builder.builds])
        assert [secret for secret in secrets if secret in told] == []
        skipped = ["--exclude-dir=kit-*", "--exclude-dir=image-*", "--exclude-dir=slots"]
        search = ["grep", "-rlF", *skipped, *(f"-e{secret}" for secret in secrets), server.home]
        assert subprocess.run(search, capture_output=True, text=True).stdout == ""

    def test_tokens_are_fetched_and_do_not_follow_a_redirect(self, builder, registry, internet):
        texts = [unique() for _ in range(3)]
        with token_registry(registry, internet) as private:
            public, by_password, by_key = (
                f"spare.test:{private.port}/{registry.push(labelled(text), name=f'{team}/{text}')}"
                for team, text in zip(("public", "team", "team"), texts, strict=True)
            )
            templates = [
                of(public),
                of(by_password, "alice", PASSWORD),
                Template().from_gcp_registry(by_key, GCP_KEY),
            ]
            assert [label(builder, template) for template in templates] == texts
            for credentials in ((), ("alice", "wrong")):
                assert "credentials" in builder.start(of(by_password, *credentials)).failure("base")
        downloads = [seen for seen in internet.requests if seen.headers["Host"] == "s3.test"]
        assert {seen.headers["Authorization"] for seen in downloads} == {None}

    def test_an_aws_key_is_exchanged_for_a_password(self, builder, registry, internet):
        def authorize(request):
            header = request.headers["Authorization"].removeprefix("AWS4-HMAC-SHA256 ")
            given = dict(part.strip().split("=") for part in header.split(","))
            signed = {name: request.headers[name] for name in given["SignedHeaders"].split(";")}
            copy = AWSRequest(
                "POST", f"http://{signed['host']}{request.path}", signed, request.body
            )
            copy.context["timestamp"] = signed["x-amz-date"]
            auth = SigV4Auth(Credentials("AKID", "right"), "ecr", "eu-west-1")
            signature = auth.signature(
                auth.string_to_sign(copy, auth.canonical_request(copy)), copy
            )
            if (given["Credential"], given["Signature"]) != (auth.scope(copy), signature):
                return request.reply(b'{"__type": "InvalidSignatureException"}', 400)
            token = base64.b64encode(f"AWS:{PASSWORD}".encode()).decode()
            request.reply(
                json.dumps({"authorizationData": [{"authorizationToken": token}]}).encode()
            )

        internet.routes[""] = authorize
        with password_registry(registry, internet) as private:
            name = f"spare.test:{private.port}/{registry.push(labelled('aws'))}"
            right, wrong = (
                Template().from_aws_registry(name, "AKID", key, "eu-west-1")
                for key in ("right", "wrong")
            )
            assert label(builder, right) == "aws"
            assert "credentials" in builder.start(wrong).failure("base")
        assert {seen.headers["X-Amz-Target"] for seen in internet.requests} == {
            "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"
        }

    def test_one_in_a_closed_range_is_never_dialled(self, builder, internet):
        reached = []
        with internet.serving(("127.0.0.1", 5999), lambda link, peer: reached.append(peer)):
            assert "127.0.0.1" in builder.start(of("127.0.0.1:5999/app")).failure("base")
        assert reached == []

    def test_one_with_a_wrong_certificate_is_sent_nothing(self, builder, internet):
        build = builder.start(of("impostor.test/app", "alice", PASSWORD))
        assert "impostor.test" in build.failure("base")
        assert internet.requests == []


class TestBadImages:
    @pytest.mark.parametrize("name", ["no-such-image", "debian:no-such-tag"])
    def test_an_unknown_one_is_not_found(self, builder, name):
        message = builder.start(of(name)).failure("base")
        assert "not found" in message
        assert "no-such" in message

    def test_one_for_another_processor_says_which(self, builder, registry):
        arm, mainframe = (labelled("other", architecture=name) for name in ("arm64", "s390x"))
        for name in (registry.push(arm), registry.push(arm, mainframe)):
            assert "arm64" in builder.start(of(name)).failure("base")

    @pytest.mark.parametrize("part", ["layer", "configuration", "manifest"])
    def test_a_wrong_digest_fails_and_is_not_remembered(self, builder, registry, part):
        text = unique("genuine")
        image = debian().adding(file("label", text), compression=None).setting(Env=[f"A={text}"])
        name = f"{registry.push(image)}@{image.manifest.digest}"
        blob, old, new = {
            "layer": (image.blobs[-1], "genuine", "altered"),
            "configuration": (image.blobs[0], "genuine", "altered"),
            "manifest": (image.manifest, '"config": ', '"config" :'),
        }[part]
        registry.stored(blob).write_bytes(blob.data.replace(old.encode(), new.encode()))
        assert "digest" in builder.start(of(name)).failure("base")
        registry.stored(blob).write_bytes(blob.data)
        assert sh(builder.launch(of(name)), "echo $A $(cat /label)") == f"{text} {text}"

    @pytest.mark.parametrize("way", ["dots", "hard link", "whiteout", "link", "absolute link"])
    def test_a_layer_that_leads_outside_fails(self, builder, registry, tmp_path, way):
        canary, there = tmp_path / "canary", f"{'../' * 20}{str(tmp_path).lstrip('/')}"
        canary.write_text("intact")
        members = {
            "dots": [file(f"{there}/canary", "changed")],
            "hard link": [hard_link("link", f"{there}/canary"), file("link", "changed")],
            "link": [symlink("link", there), file("link/canary", "changed")],
            "absolute link": [symlink("link", tmp_path), file("link/canary", "changed")],
            "whiteout": [file(f"{there}/.wh.canary")],
        }
        name = registry.push(debian().adding(*members[way]))
        assert "outside" in builder.start(of(name)).failure("base")
        assert canary.read_text() == "intact"

    def test_a_layer_that_is_cut_short_fails(self, builder, registry):
        cut = Layer(images.tar(file("large", bytes(MIB)))[: MIB // 2])
        name = registry.push(replace(debian(), layers=(*debian().layers, cut)))
        assert builder.start(of(name)).failure("base")

    def test_a_bomb_within_the_limit_fails_before_it_is_unpacked(self, builder, registry):
        header = tarfile.TarInfo("zeros")
        header.size = 20 << 30
        image = replace(debian(), layers=(Layer(header.tobuf() + bytes(1 << 20)),))
        assert "bomb" in builder.start(of(registry.push(image))).failure("base")

    def test_one_that_unpacks_past_the_limit_fails_and_leaves_nothing(self, new_builder, registry):
        builder = new_builder(max_image_mib=32)
        server, zeros = builder.server, bytes(20 * MIB)
        before = server.artifacts("image")
        one_layer = debian().adding(file("zeros", zeros * 5), compression="zstd")
        two_layers = images.root_only().adding(file("a", zeros)).adding(file("b", zeros))
        for bomb in (one_layer, two_layers):
            assert "--max-image-mib" in builder.start(of(registry.push(bomb))).failure("base")
        assert server.artifacts("image") == before
        builder.build(of("debian"))


def load(server, name, archive):
    reply = server.api.put(f"/berth/v1/images/{quote(name, safe='')}", content=archive)
    assert reply.status_code == 201, reply.text


class TestArchives:
    @pytest.mark.parametrize(
        "save",
        [
            images.Image.docker_archive,
            oci_archive,
            lambda image: gzip.compress(oci_archive(labelled("", architecture="arm64"), image), 1),
        ],
        ids=["docker", "oci", "gzipped index"],
    )
    def test_each_format_builds(self, builder, save):
        name, text = f"team/{unique()}:1", unique()
        load(builder.server, name, save(labelled(text).setting(WorkingDir="/opt")))
        assert sh(builder.launch(of(name)), "echo $PWD $(cat /label)") == f"/opt {text}"

    def test_one_hides_the_registrys_image_until_it_is_deleted(self, builder, registry, tmp_path):
        server, name = builder.server, registry.push(labelled("pulled"), name=unique())
        path, archive = f"/berth/v1/images/{name}", tmp_path / "saved image.tar"

        def sizes():
            listed = server.api.get("/berth/v1/images").raise_for_status().json()
            return [image["sizeBytes"] for image in listed if name in image["name"]]

        archive.write_bytes(labelled("from a file").docker_archive())
        assert berth("image", "load", name, archive, env=server.env).returncode == 0
        assert label(builder, of(name)) == "from a file"
        archive.write_bytes(oci_archive(labelled("from a pipe")))
        with subprocess.Popen(["cat", archive], stdout=subprocess.PIPE) as cat:
            assert berth("image", "load", name, stdin=cat.stdout, env=server.env).returncode == 0
        loaded = builder.build(of(f"{name}:latest"))
        assert sizes() == [archive.stat().st_size]

        assert server.api.delete(path).status_code == 204
        refusal(server.api.delete(path), 404)
        assert sizes() == []
        assert label(builder, of(name)) == "pulled"
        assert sh(loaded.create(), "cat /label") == "from a pipe"

    def test_a_bad_one_fails_the_build(self, builder):
        genuine = debian().adding(file("label", "genuine"), compression=None)
        for archive, word in (
            (oci_archive(genuine).replace(b"genuine", b"altered"), "digest"),
            (genuine.docker_archive().replace(b"genuine", b"altered"), "digest"),
            (labelled("other", architecture="arm64").docker_archive(), "arm64"),
            (debian().adding(file("../escaped")).docker_archive(), "outside"),
            (b"not an archive" * 100, "archive"),
        ):
            name = unique()
            load(builder.server, name, archive)
            assert word in builder.start(of(name)).failure("base")

    def test_loading_a_missing_file_names_it(self, build_server, tmp_path):
        result = berth("image", "load", "app", tmp_path / "absent.tar", env=build_server.env)
        assert result.returncode != 0
        assert "absent.tar" in result.stderr
