"""Authenticates a request by its bearer token, and gives it an identity and a profile."""

import hashlib
from dataclasses import dataclass, field

from msgspec.structs import replace
from starlette.datastructures import Headers

from toolsearch.config.settings import ServiceSettings
from toolsearch.deferral.view import ViewKey
from toolsearch.protocol.messages import Json
from toolsearch.serve.http import oidc
from toolsearch.serve.http.issuer_keys import IssuerKeys
from toolsearch.serve.http.replies import Denial


@dataclass(frozen=True)
class _VerifiedJwt:
    """A JWT's claims, and the audience that they were checked for."""

    claims: Json
    audience: str


@dataclass(frozen=True)
class Principal:
    """An authenticated client: who it is, and what it may see."""

    identity: str
    """`token:NAME`, `oidc:ISSUER#SUBJECT`, or empty for the user who runs the service."""
    view_key: ViewKey
    proof: bytes | _VerifiedJwt | None = field(repr=False)
    """The token's digest or claims, to check again after a reload. Never the token itself."""

    @property
    def expires_at(self) -> float | None:
        return self.proof.claims["exp"] if isinstance(self.proof, _VerifiedJwt) else None


class Authenticator:
    """Checks bearer tokens against the config's tokens and OIDC issuer, or else the owner's."""

    def __init__(
        self, settings: ServiceSettings, view_key: ViewKey, owner_token: str | None
    ) -> None:
        """`view_key` is what the command line chose. No identity is given more.

        `owner_token` counts only until the config asks for tokens. With neither, anyone may enter.
        """
        self._view_key = view_key
        self._owner = _digest(owner_token) if owner_token else None
        self._keys: IssuerKeys | None = None
        self.settings = settings
        self.reconfigure(settings)

    def reconfigure(self, settings: ServiceSettings) -> None:
        # No reload turns authentication off, even on loopback: a reverse proxy may be in front.
        needs_token = self.settings.needs_token or settings.needs_token
        self.settings = replace(settings, needs_token=needs_token)
        self._tokens = {_digest(token.secret): token for token in reversed(settings.tokens)}
        issuer = settings.oidc.issuer if settings.oidc else None
        if issuer != (self._keys.issuer if self._keys else None):
            self._keys = IssuerKeys(issuer) if issuer else None

    @property
    def is_open(self) -> bool:
        """Whether a request needs no token at all."""
        return not self.settings.needs_token and self._owner is None

    @property
    def view_keys(self) -> set[ViewKey]:
        """Every view key that some token could be given."""
        if not self.settings.needs_token or self._view_key.profile:
            return {self._view_key}
        names: set[str | None] = {token.profile for token in self.settings.tokens}
        if issuer := self.settings.oidc:
            names |= {issuer.profile, *(name for _, name in issuer.profiles)}
        return {replace(self._view_key, profile=name) for name in names if name is not None}

    async def authenticate(self, headers: Headers) -> Principal:
        """Raises `Denial` unless the request has a valid token, or needs none."""
        given = headers.getlist("authorization")
        scheme, _, token = (given[0] if len(given) == 1 else "").partition(" ")
        token, settings, keys = token.strip(), self.settings.oidc, self._keys
        if self.is_open or scheme.lower() != "bearer" or not token:
            return self._principal(None)
        try:
            return self._principal(_digest(token))
        except Denial as denial:
            if denial.status != 401 or settings is None or keys is None:
                raise
        try:
            return self._principal(
                _VerifiedJwt(await oidc.verify(token, settings, keys), settings.audience)
            )
        except oidc.BadToken as fault:
            raise self.invalid(str(fault)) from None

    def still_accepts(self, principal: Principal) -> bool:
        """Whether the config that is now in force would give the same principal."""
        try:
            return self._principal(principal.proof) == principal
        except Denial:
            return False

    def invalid(self, fault: str) -> Denial:
        said = f"The token {fault}."
        challenge = self._challenge(error="invalid_token", error_description=said)
        return Denial(401, f"{said} Get a new one.", challenge)

    def _principal(self, proof: bytes | _VerifiedJwt | None) -> Principal:
        if self.is_open:
            return Principal("", self._view_key, None)
        if proof is None:
            cause = "This service needs a token. Send it as `Authorization: Bearer TOKEN`."
            raise Denial(401, cause, self._challenge())
        identity, profile = self._identify(proof)
        if profile is None:
            raise Denial(403, "No profile is given to you. Ask whoever runs this service for one.")
        if self._view_key.profile and profile not in ("", self._view_key.profile):
            raise Denial(
                403, "This service was started for another profile than yours (--profile)."
            )
        view_key = ViewKey(profile or self._view_key.profile, self._view_key.limits)
        return Principal(identity, view_key, proof)

    def _identify(self, proof: bytes | _VerifiedJwt) -> tuple[str, str | None]:
        issuer = self.settings.oidc
        if isinstance(proof, bytes):
            # The time taken can tell only of a digest, from which no token can be worked out.
            if token := self._tokens.get(proof):
                return f"token:{token.name}", token.profile
            if proof == self._owner and not self.settings.needs_token:
                return "", ""
        elif issuer and (issuer.issuer, issuer.audience) == (proof.claims["iss"], proof.audience):
            identity = f"oidc:{issuer.issuer}#{proof.claims['sub']}"
            return identity, oidc.profile_of(proof.claims, issuer)
        raise self.invalid(oidc.UNKNOWN)

    def _challenge(self, **parameters: str) -> dict[str, str]:
        issuer = self.settings.oidc
        pairs = {"realm": "toolsearch", **parameters, **(oidc.hints(issuer) if issuer else {})}
        return {"www-authenticate": "Bearer " + ", ".join(f'{k}="{v}"' for k, v in pairs.items())}


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
