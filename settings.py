"""The base of every configuration table and stored record."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, and refuses unknown keys and non-finite numbers. Key names carry their units."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
