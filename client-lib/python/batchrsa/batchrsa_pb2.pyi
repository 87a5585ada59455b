from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Error(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR_NONE: _ClassVar[Error]
    ERROR_UNSUPPORTED_VERSION: _ClassVar[Error]
    ERROR_UNSUPPORTED: _ClassVar[Error]
    ERROR_INVALID_ARGUMENT: _ClassVar[Error]
    ERROR_UNKNOWN_KEY: _ClassVar[Error]
    ERROR_WRONG_LENGTH: _ClassVar[Error]
    ERROR_OUT_OF_RANGE: _ClassVar[Error]
    ERROR_DECRYPT_FAILED: _ClassVar[Error]
    ERROR_SMALL_EXPONENT: _ClassVar[Error]
    ERROR_NOT_PERMITTED: _ClassVar[Error]
    ERROR_OVERLOADED: _ClassVar[Error]
    ERROR_TIMED_OUT: _ClassVar[Error]
    ERROR_CANCELLED: _ClassVar[Error]
    ERROR_SHUTTING_DOWN: _ClassVar[Error]
    ERROR_INTERNAL: _ClassVar[Error]
    ERROR_RELOAD_FAILED: _ClassVar[Error]

class Hash(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HASH_UNSPECIFIED: _ClassVar[Hash]
    HASH_SHA1: _ClassVar[Hash]
    HASH_SHA224: _ClassVar[Hash]
    HASH_SHA256: _ClassVar[Hash]
    HASH_SHA384: _ClassVar[Hash]
    HASH_SHA512: _ClassVar[Hash]
    HASH_SHA512_224: _ClassVar[Hash]
    HASH_SHA512_256: _ClassVar[Hash]
    HASH_MD5_SHA1: _ClassVar[Hash]
    HASH_SHA3_224: _ClassVar[Hash]
    HASH_SHA3_256: _ClassVar[Hash]
    HASH_SHA3_384: _ClassVar[Hash]
    HASH_SHA3_512: _ClassVar[Hash]

class Padding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PADDING_UNSPECIFIED: _ClassVar[Padding]
    PADDING_PKCS1: _ClassVar[Padding]
    PADDING_PSS: _ClassVar[Padding]
    PADDING_OAEP: _ClassVar[Padding]

class KeyType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    KEY_TYPE_RSA: _ClassVar[KeyType]
    KEY_TYPE_P256: _ClassVar[KeyType]
    KEY_TYPE_P384: _ClassVar[KeyType]
    KEY_TYPE_ED25519: _ClassVar[KeyType]
ERROR_NONE: Error
ERROR_UNSUPPORTED_VERSION: Error
ERROR_UNSUPPORTED: Error
ERROR_INVALID_ARGUMENT: Error
ERROR_UNKNOWN_KEY: Error
ERROR_WRONG_LENGTH: Error
ERROR_OUT_OF_RANGE: Error
ERROR_DECRYPT_FAILED: Error
ERROR_SMALL_EXPONENT: Error
ERROR_NOT_PERMITTED: Error
ERROR_OVERLOADED: Error
ERROR_TIMED_OUT: Error
ERROR_CANCELLED: Error
ERROR_SHUTTING_DOWN: Error
ERROR_INTERNAL: Error
ERROR_RELOAD_FAILED: Error
HASH_UNSPECIFIED: Hash
HASH_SHA1: Hash
HASH_SHA224: Hash
HASH_SHA256: Hash
HASH_SHA384: Hash
HASH_SHA512: Hash
HASH_SHA512_224: Hash
HASH_SHA512_256: Hash
HASH_MD5_SHA1: Hash
HASH_SHA3_224: Hash
HASH_SHA3_256: Hash
HASH_SHA3_384: Hash
HASH_SHA3_512: Hash
PADDING_UNSPECIFIED: Padding
PADDING_PKCS1: Padding
PADDING_PSS: Padding
PADDING_OAEP: Padding
KEY_TYPE_RSA: KeyType
KEY_TYPE_P256: KeyType
KEY_TYPE_P384: KeyType
KEY_TYPE_ED25519: KeyType

class Request(_message.Message):
    __slots__ = ("version", "id", "timeout_us", "sign", "decrypt", "premaster", "cancel", "list_keys", "get_status", "reload", "batch_delay_us", "min_batch_delay_us")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_US_FIELD_NUMBER: _ClassVar[int]
    SIGN_FIELD_NUMBER: _ClassVar[int]
    DECRYPT_FIELD_NUMBER: _ClassVar[int]
    PREMASTER_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    LIST_KEYS_FIELD_NUMBER: _ClassVar[int]
    GET_STATUS_FIELD_NUMBER: _ClassVar[int]
    RELOAD_FIELD_NUMBER: _ClassVar[int]
    BATCH_DELAY_US_FIELD_NUMBER: _ClassVar[int]
    MIN_BATCH_DELAY_US_FIELD_NUMBER: _ClassVar[int]
    version: int
    id: int
    timeout_us: int
    sign: Sign
    decrypt: Decrypt
    premaster: Premaster
    cancel: Cancel
    list_keys: ListKeys
    get_status: GetStatus
    reload: Reload
    batch_delay_us: int
    min_batch_delay_us: int
    def __init__(self, version: _Optional[int] = ..., id: _Optional[int] = ..., timeout_us: _Optional[int] = ..., sign: _Optional[_Union[Sign, _Mapping]] = ..., decrypt: _Optional[_Union[Decrypt, _Mapping]] = ..., premaster: _Optional[_Union[Premaster, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., list_keys: _Optional[_Union[ListKeys, _Mapping]] = ..., get_status: _Optional[_Union[GetStatus, _Mapping]] = ..., reload: _Optional[_Union[Reload, _Mapping]] = ..., batch_delay_us: _Optional[int] = ..., min_batch_delay_us: _Optional[int] = ...) -> None: ...

class Response(_message.Message):
    __slots__ = ("version", "id", "error", "message", "output", "key_list", "status", "reload_report")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    KEY_LIST_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    RELOAD_REPORT_FIELD_NUMBER: _ClassVar[int]
    version: int
    id: int
    error: Error
    message: str
    output: bytes
    key_list: KeyList
    status: Status
    reload_report: ReloadReport
    def __init__(self, version: _Optional[int] = ..., id: _Optional[int] = ..., error: _Optional[_Union[Error, str]] = ..., message: _Optional[str] = ..., output: _Optional[bytes] = ..., key_list: _Optional[_Union[KeyList, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., reload_report: _Optional[_Union[ReloadReport, _Mapping]] = ...) -> None: ...

class Sign(_message.Message):
    __slots__ = ("key_id", "padding", "hash", "digest", "mgf1_hash", "salt_length", "message")
    KEY_ID_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    MGF1_HASH_FIELD_NUMBER: _ClassVar[int]
    SALT_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    key_id: bytes
    padding: Padding
    hash: Hash
    digest: bytes
    mgf1_hash: Hash
    salt_length: int
    message: bytes
    def __init__(self, key_id: _Optional[bytes] = ..., padding: _Optional[_Union[Padding, str]] = ..., hash: _Optional[_Union[Hash, str]] = ..., digest: _Optional[bytes] = ..., mgf1_hash: _Optional[_Union[Hash, str]] = ..., salt_length: _Optional[int] = ..., message: _Optional[bytes] = ...) -> None: ...

class Decrypt(_message.Message):
    __slots__ = ("key_id", "padding", "ciphertext", "hash", "mgf1_hash", "label")
    KEY_ID_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    CIPHERTEXT_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    MGF1_HASH_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    key_id: bytes
    padding: Padding
    ciphertext: bytes
    hash: Hash
    mgf1_hash: Hash
    label: bytes
    def __init__(self, key_id: _Optional[bytes] = ..., padding: _Optional[_Union[Padding, str]] = ..., ciphertext: _Optional[bytes] = ..., hash: _Optional[_Union[Hash, str]] = ..., mgf1_hash: _Optional[_Union[Hash, str]] = ..., label: _Optional[bytes] = ...) -> None: ...

class Premaster(_message.Message):
    __slots__ = ("key_id", "ciphertext", "client_version", "negotiated_version", "sibling_exponent", "sibling_power", "aided_powers")
    KEY_ID_FIELD_NUMBER: _ClassVar[int]
    CIPHERTEXT_FIELD_NUMBER: _ClassVar[int]
    CLIENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    NEGOTIATED_VERSION_FIELD_NUMBER: _ClassVar[int]
    SIBLING_EXPONENT_FIELD_NUMBER: _ClassVar[int]
    SIBLING_POWER_FIELD_NUMBER: _ClassVar[int]
    AIDED_POWERS_FIELD_NUMBER: _ClassVar[int]
    key_id: bytes
    ciphertext: bytes
    client_version: int
    negotiated_version: int
    sibling_exponent: int
    sibling_power: bytes
    aided_powers: bytes
    def __init__(self, key_id: _Optional[bytes] = ..., ciphertext: _Optional[bytes] = ..., client_version: _Optional[int] = ..., negotiated_version: _Optional[int] = ..., sibling_exponent: _Optional[int] = ..., sibling_power: _Optional[bytes] = ..., aided_powers: _Optional[bytes] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListKeys(_message.Message):
    __slots__ = ("page_token", "family_of", "include_retiring", "details")
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FAMILY_OF_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_RETIRING_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    page_token: bytes
    family_of: bytes
    include_retiring: bool
    details: bool
    def __init__(self, page_token: _Optional[bytes] = ..., family_of: _Optional[bytes] = ..., include_retiring: _Optional[bool] = ..., details: _Optional[bool] = ...) -> None: ...

class KeyList(_message.Message):
    __slots__ = ("keys", "next_page_token", "ec_keys")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    EC_KEYS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedCompositeFieldContainer[Key]
    next_page_token: bytes
    ec_keys: _containers.RepeatedCompositeFieldContainer[Key]
    def __init__(self, keys: _Optional[_Iterable[_Union[Key, _Mapping]]] = ..., next_page_token: _Optional[bytes] = ..., ec_keys: _Optional[_Iterable[_Union[Key, _Mapping]]] = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("id", "public_key", "bits", "family", "exponent", "retiring", "may_sign", "may_decrypt", "may_premaster", "pss", "uncovered", "type", "details")
    ID_FIELD_NUMBER: _ClassVar[int]
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    EXPONENT_FIELD_NUMBER: _ClassVar[int]
    RETIRING_FIELD_NUMBER: _ClassVar[int]
    MAY_SIGN_FIELD_NUMBER: _ClassVar[int]
    MAY_DECRYPT_FIELD_NUMBER: _ClassVar[int]
    MAY_PREMASTER_FIELD_NUMBER: _ClassVar[int]
    PSS_FIELD_NUMBER: _ClassVar[int]
    UNCOVERED_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    public_key: bytes
    bits: int
    family: bytes
    exponent: int
    retiring: bool
    may_sign: bool
    may_decrypt: bool
    may_premaster: bool
    pss: PssLimits
    uncovered: bool
    type: KeyType
    details: Details
    def __init__(self, id: _Optional[bytes] = ..., public_key: _Optional[bytes] = ..., bits: _Optional[int] = ..., family: _Optional[bytes] = ..., exponent: _Optional[int] = ..., retiring: _Optional[bool] = ..., may_sign: _Optional[bool] = ..., may_decrypt: _Optional[bool] = ..., may_premaster: _Optional[bool] = ..., pss: _Optional[_Union[PssLimits, _Mapping]] = ..., uncovered: _Optional[bool] = ..., type: _Optional[_Union[KeyType, str]] = ..., details: _Optional[_Union[Details, _Mapping]] = ...) -> None: ...

class Details(_message.Message):
    __slots__ = ("paths", "rules", "last_used", "deletable_path_mask")
    PATHS_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    LAST_USED_FIELD_NUMBER: _ClassVar[int]
    DELETABLE_PATH_MASK_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedScalarFieldContainer[bytes]
    rules: _containers.RepeatedScalarFieldContainer[str]
    last_used: int
    deletable_path_mask: int
    def __init__(self, paths: _Optional[_Iterable[bytes]] = ..., rules: _Optional[_Iterable[str]] = ..., last_used: _Optional[int] = ..., deletable_path_mask: _Optional[int] = ...) -> None: ...

class PssLimits(_message.Message):
    __slots__ = ("hash", "mgf1_hash", "min_salt_length")
    HASH_FIELD_NUMBER: _ClassVar[int]
    MGF1_HASH_FIELD_NUMBER: _ClassVar[int]
    MIN_SALT_LENGTH_FIELD_NUMBER: _ClassVar[int]
    hash: Hash
    mgf1_hash: Hash
    min_salt_length: int
    def __init__(self, hash: _Optional[_Union[Hash, str]] = ..., mgf1_hash: _Optional[_Union[Hash, str]] = ..., min_salt_length: _Optional[int] = ...) -> None: ...

class GetStatus(_message.Message):
    __slots__ = ("page_token",)
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_token: bytes
    def __init__(self, page_token: _Optional[bytes] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("daemon", "families", "next_page_token")
    DAEMON_FIELD_NUMBER: _ClassVar[int]
    FAMILIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    daemon: DaemonStatus
    families: _containers.RepeatedCompositeFieldContainer[FamilyStatus]
    next_page_token: bytes
    def __init__(self, daemon: _Optional[_Union[DaemonStatus, _Mapping]] = ..., families: _Optional[_Iterable[_Union[FamilyStatus, _Mapping]]] = ..., next_page_token: _Optional[bytes] = ...) -> None: ...

class DaemonStatus(_message.Message):
    __slots__ = ("version", "pid", "uptime_us", "cpu_us", "workers", "kernel", "tree", "policy", "memory_locked", "keys", "retiring_keys", "connections", "connections_accepted", "connections_refused", "connections_dropped", "in_flight", "queued", "busy_us", "reloads", "reloads_failed", "key_problems", "faults", "errors", "work", "wait_us", "plain_passes", "tree_passes", "lanes_used", "lanes_offered", "socket", "socket_problem", "client", "baseline_cpu_us", "retiring_keys_in_use", "retiring_key_requests")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    UPTIME_US_FIELD_NUMBER: _ClassVar[int]
    CPU_US_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    TREE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    MEMORY_LOCKED_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    RETIRING_KEYS_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_REFUSED_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_DROPPED_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    BUSY_US_FIELD_NUMBER: _ClassVar[int]
    RELOADS_FIELD_NUMBER: _ClassVar[int]
    RELOADS_FAILED_FIELD_NUMBER: _ClassVar[int]
    KEY_PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    WAIT_US_FIELD_NUMBER: _ClassVar[int]
    PLAIN_PASSES_FIELD_NUMBER: _ClassVar[int]
    TREE_PASSES_FIELD_NUMBER: _ClassVar[int]
    LANES_USED_FIELD_NUMBER: _ClassVar[int]
    LANES_OFFERED_FIELD_NUMBER: _ClassVar[int]
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    SOCKET_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    BASELINE_CPU_US_FIELD_NUMBER: _ClassVar[int]
    RETIRING_KEYS_IN_USE_FIELD_NUMBER: _ClassVar[int]
    RETIRING_KEY_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    version: str
    pid: int
    uptime_us: int
    cpu_us: int
    workers: int
    kernel: str
    tree: str
    policy: str
    memory_locked: bool
    keys: int
    retiring_keys: int
    connections: int
    connections_accepted: int
    connections_refused: int
    connections_dropped: int
    in_flight: int
    queued: int
    busy_us: int
    reloads: int
    reloads_failed: int
    key_problems: int
    faults: int
    errors: _containers.RepeatedCompositeFieldContainer[Count]
    work: Work
    wait_us: Histogram
    plain_passes: int
    tree_passes: int
    lanes_used: int
    lanes_offered: int
    socket: str
    socket_problem: str
    client: str
    baseline_cpu_us: int
    retiring_keys_in_use: int
    retiring_key_requests: int
    def __init__(self, version: _Optional[str] = ..., pid: _Optional[int] = ..., uptime_us: _Optional[int] = ..., cpu_us: _Optional[int] = ..., workers: _Optional[int] = ..., kernel: _Optional[str] = ..., tree: _Optional[str] = ..., policy: _Optional[str] = ..., memory_locked: _Optional[bool] = ..., keys: _Optional[int] = ..., retiring_keys: _Optional[int] = ..., connections: _Optional[int] = ..., connections_accepted: _Optional[int] = ..., connections_refused: _Optional[int] = ..., connections_dropped: _Optional[int] = ..., in_flight: _Optional[int] = ..., queued: _Optional[int] = ..., busy_us: _Optional[int] = ..., reloads: _Optional[int] = ..., reloads_failed: _Optional[int] = ..., key_problems: _Optional[int] = ..., faults: _Optional[int] = ..., errors: _Optional[_Iterable[_Union[Count, _Mapping]]] = ..., work: _Optional[_Union[Work, _Mapping]] = ..., wait_us: _Optional[_Union[Histogram, _Mapping]] = ..., plain_passes: _Optional[int] = ..., tree_passes: _Optional[int] = ..., lanes_used: _Optional[int] = ..., lanes_offered: _Optional[int] = ..., socket: _Optional[str] = ..., socket_problem: _Optional[str] = ..., client: _Optional[str] = ..., baseline_cpu_us: _Optional[int] = ..., retiring_keys_in_use: _Optional[int] = ..., retiring_key_requests: _Optional[int] = ...) -> None: ...

class FamilyStatus(_message.Message):
    __slots__ = ("id", "name", "bits", "primes", "keys", "retiring_keys", "kernel", "queued", "errors", "work", "hinted_passes", "false_hint_passes", "type", "retiring_keys_in_use")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    PRIMES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    RETIRING_KEYS_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    HINTED_PASSES_FIELD_NUMBER: _ClassVar[int]
    FALSE_HINT_PASSES_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    RETIRING_KEYS_IN_USE_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    name: str
    bits: int
    primes: int
    keys: int
    retiring_keys: int
    kernel: str
    queued: int
    errors: int
    work: Work
    hinted_passes: int
    false_hint_passes: int
    type: KeyType
    retiring_keys_in_use: int
    def __init__(self, id: _Optional[bytes] = ..., name: _Optional[str] = ..., bits: _Optional[int] = ..., primes: _Optional[int] = ..., keys: _Optional[int] = ..., retiring_keys: _Optional[int] = ..., kernel: _Optional[str] = ..., queued: _Optional[int] = ..., errors: _Optional[int] = ..., work: _Optional[_Union[Work, _Mapping]] = ..., hinted_passes: _Optional[int] = ..., false_hint_passes: _Optional[int] = ..., type: _Optional[_Union[KeyType, str]] = ..., retiring_keys_in_use: _Optional[int] = ...) -> None: ...

class Work(_message.Message):
    __slots__ = ("signs", "decrypts", "premasters", "batch_sizes", "wait_us")
    SIGNS_FIELD_NUMBER: _ClassVar[int]
    DECRYPTS_FIELD_NUMBER: _ClassVar[int]
    PREMASTERS_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZES_FIELD_NUMBER: _ClassVar[int]
    WAIT_US_FIELD_NUMBER: _ClassVar[int]
    signs: int
    decrypts: int
    premasters: int
    batch_sizes: _containers.RepeatedScalarFieldContainer[int]
    wait_us: int
    def __init__(self, signs: _Optional[int] = ..., decrypts: _Optional[int] = ..., premasters: _Optional[int] = ..., batch_sizes: _Optional[_Iterable[int]] = ..., wait_us: _Optional[int] = ...) -> None: ...

class Count(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: int
    def __init__(self, name: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...

class Histogram(_message.Message):
    __slots__ = ("bounds", "counts")
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    bounds: _containers.RepeatedScalarFieldContainer[int]
    counts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, bounds: _Optional[_Iterable[int]] = ..., counts: _Optional[_Iterable[int]] = ...) -> None: ...

class Reload(_message.Message):
    __slots__ = ("no_grace",)
    NO_GRACE_FIELD_NUMBER: _ClassVar[int]
    no_grace: bool
    def __init__(self, no_grace: _Optional[bool] = ...) -> None: ...

class ReloadReport(_message.Message):
    __slots__ = ("keys", "added", "removed", "retiring", "problem_count", "problems", "notes")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    RETIRING_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_COUNT_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    keys: int
    added: int
    removed: int
    retiring: int
    problem_count: int
    problems: _containers.RepeatedScalarFieldContainer[str]
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, keys: _Optional[int] = ..., added: _Optional[int] = ..., removed: _Optional[int] = ..., retiring: _Optional[int] = ..., problem_count: _Optional[int] = ..., problems: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...
