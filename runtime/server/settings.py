"""The `[server]` table."""

from ipaddress import ip_address
from pathlib import Path

from pydantic import Field, model_validator

from ...settings import Settings


class ServerSettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(50051, ge=0, le=65535)  # 0 takes a free one.
    # The daemon's folder from `livecbct certs`. With it, every client needs a certificate.
    certificates: Path | None = None
    max_clients: int = Field(16, ge=1, le=256)
    max_upload_mb: int = Field(4096, ge=1)

    @model_validator(mode="after")
    def _beyond_loopback_needs_tls(self) -> "ServerSettings":
        # A name could resolve to any interface, so only this one is known to be local.
        is_local = self.host == "localhost" or ip_address(self.host).is_loopback
        if not is_local and self.certificates is None:
            raise ValueError(
                f"{self.host} is beyond loopback, which requires mutual TLS: "
                "run `livecbct certs` and set `certificates` to its daemon folder"
            )
        return self
