"""Wraps release binaries as npm packages, wheels, .mcpb bundles and a server.json. It publishes nothing."""

import argparse
import base64
import hashlib
import io
import json
import platform
import re
import sys
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CRATE = tomllib.loads((HERE.parent / "Cargo.toml").read_text(encoding="utf-8"))["package"]
VERSION: str = CRATE["version"]
PACKAGE = "docent-mcp"
# The MCP registry allows 100 characters.
SUMMARY = "Puts a MongoDB cluster in front of AI agents over MCP"
LICENCE = (HERE.parent / "LICENSE").read_bytes()

# npm's name for each platform, and its wheel's tag. A Linux tag gets the glibc that the binary needs.
WHEEL_TAGS = {
    "linux-x64": "manylinux_{glibc}_x86_64",
    "linux-arm64": "manylinux_{glibc}_aarch64",
    "darwin-x64": "macosx_10_12_x86_64",
    "darwin-arm64": "macosx_11_0_arm64",
    "win32-x64": "win_amd64",
}
PROGRAMS = {"docent", "docent.exe", "docent.mjs"}

# An archive's content, by path.
Files = dict[str, bytes]


@dataclass(frozen=True)
class Setting:
    """What a client asks its user for, and passes on in a DOCENT_* variable."""

    name: str
    title: str
    description: str
    kind: str = "string"
    is_required: bool = True
    is_secret: bool = False

    @property
    def variable(self) -> str:
        return f"DOCENT_{self.name.upper()}"


SETTINGS = [
    Setting("mongo_uri", "Connection string", "As Atlas or Compass shows it", is_secret=True),
    Setting("expose", "Databases", "What agents may see, such as shop, shop/orders or *, separated by commas"),
    Setting("allow_writes", "Allow writes", "Lets agents change documents", kind="boolean", is_required=False),
]


@dataclass(frozen=True)
class Binary:
    """The docent executable of one platform."""

    target: str
    content: bytes

    @property
    def system(self) -> str:
        return self.target.partition("-")[0]

    @property
    def file_name(self) -> str:
        return "docent.exe" if self.system == "win32" else "docent"

    @property
    def wheel_tag(self) -> str:
        minor = max((int(found) for found in re.findall(rb"GLIBC_2\.(\d+)", self.content)), default=17)
        return "py3-none-" + WHEEL_TAGS[self.target].format(glibc=f"2_{minor}")


def read_binary(argument: str) -> Binary:
    """Reads TARGET=FILE, or a FILE that was built for this machine."""
    target, _, file = argument.partition("=")
    if not file:
        processor = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x64"
        target, file = f"{sys.platform}-{processor}", argument
    if target not in WHEEL_TAGS:
        raise argparse.ArgumentTypeError(f"{target} is not one of {', '.join(WHEEL_TAGS)}")
    if not Path(file).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {file}")
    return Binary(target, Path(file).read_bytes())


def as_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def mode_of(name: str) -> int:
    return 0o755 if Path(name).name in PROGRAMS else 0o644


def write_zip(path: Path, files: Files) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            # Installers read the mode only from a regular file of a Unix system.
            entry.create_system, entry.external_attr = 3, (0o100000 | mode_of(name)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def write_npm_package(out: Path, name: str, fields: dict[str, object], files: Files) -> None:
    manifest = {"name": name, "version": VERSION, "description": SUMMARY, "license": CRATE["license"], **fields}
    with tarfile.open(out / f"{name}-{VERSION}.tgz", "w:gz", compresslevel=6) as archive:
        for file, content in {"package.json": as_json(manifest), "LICENSE": LICENCE, **files}.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size, entry.mode = len(content), mode_of(file)
            archive.addfile(entry, io.BytesIO(content))


def build_npm(out: Path, binaries: list[Binary], server_name: str) -> None:
    """One package for each binary, and one that starts whichever npm installed."""
    for binary in binaries:
        system, processor = binary.target.split("-")
        runs_on: dict[str, object] = {"os": [system], "cpu": [processor]}
        write_npm_package(out, f"{PACKAGE}-{binary.target}", runs_on, {binary.file_name: binary.content})
    fields: dict[str, object] = {
        "mcpName": server_name,
        "bin": {PACKAGE: "docent.mjs", "docent": "docent.mjs"},
        "engines": {"node": ">=18"},
        "optionalDependencies": {f"{PACKAGE}-{binary.target}": VERSION for binary in binaries},
    }
    write_npm_package(out, PACKAGE, fields, {"docent.mjs": (HERE / "npm/docent.mjs").read_bytes()})


def build_wheel(out: Path, binary: Binary, server_name: str) -> None:
    module, tag = PACKAGE.replace("-", "_"), binary.wheel_tag
    info = f"{module}-{VERSION}.dist-info"
    texts = {
        # The MCP registry looks for the last line before it believes that the package is the server's.
        "METADATA": f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: {VERSION}\nSummary: {SUMMARY}\n"
        f"License: {CRATE['license']}\n\n{SUMMARY}.\n\nmcp-name: {server_name}\n",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: docent\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{PACKAGE} = {module}:main\ndocent = {module}:main\n",
    }
    files = {
        f"{module}/__init__.py": (HERE / "python/launcher.py").read_bytes(),
        f"{module}/{binary.file_name}": binary.content,
        f"{info}/LICENSE": LICENCE,
        **{f"{info}/{name}": text.encode() for name, text in texts.items()},
    }
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    write_zip(out / f"{module}-{VERSION}-{tag}.whl", files)


def build_bundle(out: Path, binary: Binary) -> Path:
    program = f"server/{binary.file_name}"
    manifest = {
        "manifest_version": "0.3",
        "name": "docent",
        "display_name": "Docent",
        "version": VERSION,
        "description": SUMMARY,
        "author": {"name": "Docent"},
        "license": CRATE["license"],
        "compatibility": {"platforms": [binary.system]},
        "server": {
            "type": "binary",
            "entry_point": program,
            "mcp_config": {
                "command": f"${{__dirname}}/{program}",
                "args": ["stdio"],
                "env": {setting.variable: f"${{user_config.{setting.name}}}" for setting in SETTINGS},
            },
        },
        "user_config": {
            setting.name: {
                "type": setting.kind,
                "title": setting.title,
                "description": setting.description,
                "required": setting.is_required,
                "sensitive": setting.is_secret,
                **({} if setting.is_required else {"default": False}),
            }
            for setting in SETTINGS
        },
    }
    path = out / f"docent-{VERSION}-{binary.target}.mcpb"
    write_zip(path, {"manifest.json": as_json(manifest), "LICENSE": LICENCE, program: binary.content})
    return path


def build_server_json(out: Path, bundles: list[Path], server_name: str, repository: str) -> None:
    url = f"https://github.com/{repository}"
    shared = {"version": VERSION, "transport": {"type": "stdio"}}
    started = {
        "packageArguments": [{"type": "positional", "value": "stdio"}],
        "environmentVariables": [
            {
                "name": setting.variable,
                "description": setting.description,
                "format": setting.kind,
                "isRequired": setting.is_required,
                "isSecret": setting.is_secret,
            }
            for setting in SETTINGS
        ],
    }
    packages: list[dict[str, object]] = [
        {"registryType": registry, "identifier": PACKAGE, "runtimeHint": runner, **shared, **started}
        for registry, runner in [("npm", "npx"), ("pypi", "uvx")]
    ]
    for bundle in bundles:
        download = f"{url}/releases/download/v{VERSION}/{bundle.name}"
        digest = hashlib.sha256(bundle.read_bytes()).hexdigest()
        packages.append({"registryType": "mcpb", "identifier": download, "fileSha256": digest, **shared})
    server = {
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": server_name,
        "title": "Docent",
        "description": SUMMARY,
        "version": VERSION,
        "repository": {"url": url, "source": "github"},
        "packages": packages,
    }
    (out / "server.json").write_bytes(as_json(server))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=read_binary, metavar="[TARGET=]FILE", help="a docent executable")
    parser.add_argument("--out", type=Path, default=HERE.parent / "target/packages", help="the folder to write")
    parser.add_argument("--repository", default="OWNER/docent", help="on GitHub; it names the server in the registry")
    options = parser.parse_args()
    out: Path = options.out
    server_name = f"io.github.{options.repository}"

    out.mkdir(parents=True, exist_ok=True)
    build_npm(out, options.binaries, server_name)
    for binary in options.binaries:
        build_wheel(out, binary, server_name)
    build_server_json(out, [build_bundle(out, binary) for binary in options.binaries], server_name, options.repository)
    print(*sorted(out.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
