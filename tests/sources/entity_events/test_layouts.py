"""These tests pin the blocks of the nine patterns and of errors, from real recordings and their registries."""

import pytest
from inline_snapshot import snapshot

from tests.sources.entity_events.cases import recorded
from tests.support.places import ROOT
from tests.support.running import cli


@pytest.fixture
def live(tmp_path):
    return lambda case: cli("show", "--detail", "--zone", "UTC", recorded(case, tmp_path)).out


def test_1_fields_of_one_entity(live):
    assert live("p1_borrow_one_entity") == snapshot("""\
quote_route · ok · call b173e74a4d98a2c8 · trace cf134db1e06cbdf56dc88bf94b2f2301
START: 2026-12-25T05:39:01.366Z
SIGNATURE: quote_route(origin: str, destination: str) -> Quote
STRATEGY: pure_borrowing
RAW TOOL CALL:
   ├─ origin: "@cf7833fa-1ac4-46f8-a257-61f4cbbaab3d.origin"
   └─ destination: "@cf7833fa-1ac4-46f8-a257-61f4cbbaab3d.destination"
RESOLVING:
   origin: "@cf7833fa.origin"
   → "Porto" [borrowed from Route|cf7833fa]
   destination: "@cf7833fa.destination"
   → "Ghent" [borrowed from Route|cf7833fa]
FUNCTION CALL: quote_route(origin="Porto", destination="Ghent")
OUTPUT:
   └─ Quote#2fc0efb0-fa52-41d8-9bf9-7bb880cf937d [CREATION - NEW LINEAGE]
      ├─ summary: "Porto to Ghent"
      └─ price: 42.5
[Route|cf7833fa] ---> [quote_route|exec-9fea5bac] ---> [Quote|2fc0efb0 NEW]
PATTERN: fields borrowed from one entity → a new entity
END: 2026-12-25T05:39:01.399Z
RESOLUTION: ~6.1ms
EXECUTION: at most 6.0ms
TOTAL: 32.7ms
""")


def test_2_fields_of_several_entities(live):
    assert live("p2_borrow_many_entities") == snapshot("""\
compare_weights · ok · call aa5084bf6792f920 · trace 4dbf059f0f3e4b25533be92c663226e7
START: 2026-12-25T05:39:03.425Z
SIGNATURE: compare_weights(label_a: str, label_b: str, kg_a: float, kg_b: float) -> Verdict
STRATEGY: pure_borrowing
RAW TOOL CALL:
   ├─ label_a: "@8d0022dd-8684-4549-8229-56793962d8f0.label"
   ├─ label_b: "@8a723a93-e80d-4e54-ab29-3a9be04eaed0.label"
   ├─ kg_a: "@8d0022dd-8684-4549-8229-56793962d8f0.weight_kg"
   └─ kg_b: "@8a723a93-e80d-4e54-ab29-3a9be04eaed0.weight_kg"
RESOLVING:
   label_a: "@8d0022dd.label"
   → "PX-1" [borrowed from Parcel|8d0022dd]
   label_b: "@8a723a93.label"
   → "PX-2" [borrowed from Parcel|8a723a93]
   kg_a: "@8d0022dd.weight_kg"
   → 6.5 [borrowed from Parcel|8d0022dd]
   kg_b: "@8a723a93.weight_kg"
   → 2.0 [borrowed from Parcel|8a723a93]
FUNCTION CALL: compare_weights(label_a="PX-1", label_b="PX-2", kg_a=6.5, kg_b=2.0)
OUTPUT:
   └─ Verdict#a8d4fdb7-9146-4b47-aee1-dc1b1f5363a0 [CREATION - NEW LINEAGE]
      ├─ heavier: "PX-1"
      └─ margin_kg: 4.5
[Parcel|8d0022dd, Parcel|8a723a93] ---> [compare_weights|exec-a7cecf8d] ---> [Verdict|a8d4fdb7 NEW]
PATTERN: fields borrowed from several entities → a new entity
END: 2026-12-25T05:39:03.451Z
RESOLUTION: ~8.2ms
EXECUTION: at most 3.9ms
TOTAL: 26.7ms
""")


def test_3_one_whole_entity(live):
    assert live("p3_direct_entity") == snapshot("""\
inspect_parcel · ok · call 8ce5d56093f7559a · trace 17ab1b188cd99a4173ac677ddbbc930f
START: 2026-12-25T05:39:05.012Z
SIGNATURE: inspect_parcel(parcel: Parcel) -> Inspection
STRATEGY: pure_borrowing
RAW TOOL CALL: {"parcel": "@a0da53ab-133e-42ee-b5f4-1f0663af7621"}
RESOLVING:
   parcel: "@a0da53ab"
   → Parcel|a0da53ab [whole entity]
FUNCTION CALL: inspect_parcel(parcel=Parcel|a0da53ab)
OUTPUT:
   └─ Inspection#648052a6-39da-4350-8b2f-9ef9781e71f1 [CREATION - NEW LINEAGE]
      ├─ label: "PX-1"
      └─ oversize: false
[Parcel|a0da53ab] ---> [inspect_parcel|exec-57232156] ---> [Inspection|648052a6 NEW]
PATTERN: one whole entity → a new entity
END: 2026-12-25T05:39:05.039Z
RESOLUTION: ~3.9ms
EXECUTION: at most 4.3ms
TOTAL: 26.9ms
""")


def test_4_an_entity_plus_fields(live):
    assert live("p4_mixed") == snapshot("""\
book_parcel · ok · call fd321286453f9172 · trace 9cab5517c2647b4e0d62e11eeb38a598
START: 2026-12-25T05:39:08.693Z
SIGNATURE: book_parcel(parcel: Parcel, destination: str, km: float) -> Booking
STRATEGY: pure_borrowing
RAW TOOL CALL:
   ├─ parcel: "@26bd0966-a329-4674-ab11-a44858049289"
   ├─ destination: "@efb96db8-00bd-4ac2-8677-5d84f5b9cf1b.destination"
   └─ km: "@efb96db8-00bd-4ac2-8677-5d84f5b9cf1b.km"
RESOLVING:
   parcel: "@26bd0966"
   → Parcel|26bd0966 [whole entity]
   destination: "@efb96db8.destination"
   → "Ghent" [borrowed from Route|efb96db8]
   km: "@efb96db8.km"
   → 1620.0 [borrowed from Route|efb96db8]
FUNCTION CALL: book_parcel(parcel=Parcel|26bd0966, destination="Ghent", km=1620.0)
OUTPUT:
   └─ Booking#5b992ba6-9fa6-4423-8598-9f51a91da261 [CREATION - NEW LINEAGE]
      ├─ label: "PX-1"
      ├─ destination: "Ghent"
      └─ price: 162.0
[Parcel|26bd0966, Route|efb96db8] ---> [book_parcel|exec-15072577] ---> [Booking|5b992ba6 NEW]
PATTERN: an entity plus borrowed fields → a new entity
END: 2026-12-25T05:39:08.712Z
RESOLUTION: ~4.9ms
EXECUTION: at most 3.7ms
TOTAL: 19.4ms
""")


def test_5_several_whole_entities(live):
    assert live("p5_many_direct") == snapshot("""\
build_manifest · ok · call 762e110f7e33c9ca · trace 954bd774e7c34ad5428f83ca6c15339d
START: 2026-12-25T05:39:11.900Z
SIGNATURE: build_manifest(first: Parcel, second: Parcel, third: Parcel) -> Manifest
STRATEGY: pure_borrowing
RAW TOOL CALL:
   ├─ first: "@3b50ef24-122c-4cae-bdf7-858218511e74"
   ├─ second: "@982d4d04-f889-4084-9af7-7c587828c412"
   └─ third: "@04d37154-ff64-46ca-a9e3-22e1e0ec38d3"
RESOLVING:
   first: "@3b50ef24"
   → Parcel|3b50ef24 [whole entity]
   second: "@982d4d04"
   → Parcel|982d4d04 [whole entity]
   third: "@04d37154"
   → Parcel|04d37154 [whole entity]
FUNCTION CALL: build_manifest(first=Parcel|3b50ef24, second=Parcel|982d4d04, third=Parcel|04d37154)
OUTPUT:
   └─ Manifest#29598ad7-85d7-4b4c-a845-321edde53a27 [CREATION - NEW LINEAGE]
      ├─ count: 3
      └─ total_kg: 20.5
[Parcel|3b50ef24, Parcel|982d4d04, Parcel|04d37154] ---> [build_manifest|exec-9bd7aba0] ---> [Manifest|29598ad7 NEW]
PATTERN: several whole entities → a new entity
END: 2026-12-25T05:39:11.922Z
RESOLUTION: ~6.6ms
EXECUTION: at most 3.9ms
TOTAL: 21.5ms
""")


def test_6_mutation(live):
    assert live("p6_mutation_objects") == snapshot("""\
stamp_parcel · ok · call ce55db19f3fe5040 · trace 4fe7f797f92f2a1f8b3f221736794980
START: 2026-12-25T05:39:17.206Z
SIGNATURE: stamp_parcel(parcel: Parcel) -> Parcel
STRATEGY: single_entity_direct
RAW TOOL CALL: {"parcel": "<Parcel 238ddc43-1490-4895-98b8-3ce7333ffd39>"}
RESOLVING:
   parcel: passed as an object
   → Parcel|238ddc43 [whole entity]
FUNCTION CALL: stamp_parcel(parcel=Parcel|238ddc43)
OUTPUT:
   └─ Parcel#b4fc7e27-5101-4e76-bd86-269b41f83216 [MUTATION - LINEAGE CONTINUED]
      ├─ label: "PX-1"
      ├─ weight_kg: 6.5
      └─ stamps: ["cleared"]
[Parcel|238ddc43] ---> [stamp_parcel] ---> [Parcel|b4fc7e27 CONTINUED]
PATTERN: one whole entity → the same entity mutated
END: 2026-12-25T05:39:17.216Z
RESOLUTION: ~2.2ms
EXECUTION: at most 4.2ms
TOTAL: 10.6ms
""")


def test_6_mutation_by_address_warns_of_old_values(live):
    assert live("p6_mutation") == snapshot("""\
stamp_parcel · ok · call 35c72aab4eeb9d50 · trace 61cdb5d0681ac1956da27ce1320d1862
START: 2026-12-25T05:39:15.613Z
SIGNATURE: stamp_parcel(parcel: Parcel) -> Parcel
STRATEGY: pure_borrowing
RAW TOOL CALL: {"parcel": "@755933fd-65e6-47e8-bf46-8358b015a34a"}
RESOLVING:
   parcel: "@755933fd"
   → Parcel|755933fd [whole entity]
FUNCTION CALL: stamp_parcel(parcel=Parcel|755933fd)
OUTPUT:
   └─ Parcel#755933fd-65e6-47e8-bf46-8358b015a34a [MUTATION - LINEAGE CONTINUED]
      ├─ label: "PX-1"
      ├─ weight_kg: 6.5
      ├─ stamps: []
      └─ (the id did not change, so these may be the values from before the call)
[Parcel|755933fd] ---> [stamp_parcel|exec-7df3f07b] ---> [Parcel|755933fd CONTINUED]
PATTERN: one whole entity → the same entity mutated
END: 2026-12-25T05:39:15.628Z
RESOLUTION: ~3.4ms
EXECUTION: at most 3.6ms
TOTAL: 14.8ms
""")


def test_7_mutation_plus_new(live):
    assert live("p7_mutation_plus_new") == snapshot("""\
stamp_with_receipt · ok · call 6b4b6cfd982a59e2 · trace 6af2ee63d9a170ca64fb551bd3ed7256
START: 2026-12-25T05:39:19.286Z
SIGNATURE: stamp_with_receipt(parcel: Parcel) -> Tuple[Parcel, Receipt]
STRATEGY: pure_borrowing
RAW TOOL CALL: {"parcel": "@e18f2412-dfb6-4cd8-9ee4-5dc0b564798d"}
RESOLVING:
   parcel: "@e18f2412"
   → Parcel|e18f2412 [whole entity]
FUNCTION CALL: stamp_with_receipt(parcel=Parcel|e18f2412)
UNPACKED OUTPUTS:
   ├─ Parcel#f2cb5536-bcde-4628-9af5-7ec3a67aa522 [index: 0] [MUTATION - LINEAGE CONTINUED]
   │  ├─ label: "PX-1"
   │  ├─ weight_kg: 6.5
   │  ├─ stamps: ["paid"]
   │  └─ siblings: f273bd84
   └─ Receipt#f273bd84-b0b1-436b-854a-9ab87dbb121d [index: 1] [CREATION - NEW LINEAGE]
      ├─ label: "PX-1"
      ├─ stamp: "paid"
      └─ siblings: f2cb5536
[Parcel|e18f2412] ---> [stamp_with_receipt|exec-a920999b] ---> [Parcel|f2cb5536 CONTINUED, Receipt|f273bd84 NEW]
PATTERN: one whole entity → mutated plus new entities
END: 2026-12-25T05:39:19.339Z
RESOLUTION: ~3.4ms
EXECUTION: at most 4.6ms
UNPACKING: 44.1ms
TOTAL: 52.8ms
""")


def test_8_new_of_the_same_type(live):
    assert live("p8_same_type_new") == snapshot("""\
copy_parcel · ok · call 8723de49b1b3c679 · trace 9450a9d28650ea975c2a41131d5eec49
START: 2026-12-25T05:39:22.338Z
SIGNATURE: copy_parcel(template: Parcel) -> Parcel
STRATEGY: pure_borrowing
RAW TOOL CALL: {"template": "@6f1b3973-bee3-4ad7-af98-7e7b297aaa46"}
RESOLVING:
   template: "@6f1b3973"
   → Parcel|6f1b3973 [whole entity]
FUNCTION CALL: copy_parcel(template=Parcel|6f1b3973)
OUTPUT:
   └─ Parcel#4b08a9f4-223d-4e84-84a5-76451a2c0cdb [CREATION - NEW LINEAGE]
      ├─ label: "PX-1-copy"
      ├─ weight_kg: 6.5
      └─ stamps: []
[Parcel|6f1b3973] ---> [copy_parcel|exec-90b61ebf] ---> [Parcel|4b08a9f4 NEW]
PATTERN: one whole entity → a new entity of the same type
END: 2026-12-25T05:39:22.361Z
RESOLUTION: ~6.1ms
EXECUTION: at most 4.6ms
TOTAL: 22.9ms
""")


def test_9_several_new(live):
    assert live("p9_tuple_output") == snapshot("""\
audit_parcel · ok · call 34add0fbbd4b4cde · trace 8bfb2a18f4d5de8197be0271ea5e6b72
START: 2026-12-25T05:39:25.423Z
SIGNATURE: audit_parcel(parcel: Parcel) -> Tuple[Inspection, Advice]
STRATEGY: pure_borrowing
RAW TOOL CALL: {"parcel": "@d16a8467-b405-4eeb-8477-f854b17e46c2"}
RESOLVING:
   parcel: "@d16a8467"
   → Parcel|d16a8467 [whole entity]
FUNCTION CALL: audit_parcel(parcel=Parcel|d16a8467)
UNPACKED OUTPUTS:
   ├─ Inspection#e98fee3a-f82c-4a5c-8222-8c97cadc82ed [index: 0] [CREATION - NEW LINEAGE]
   │  ├─ label: "PX-1"
   │  ├─ oversize: false
   │  └─ siblings: 2f328690
   └─ Advice#2f328690-9673-4192-9d81-1e1ea025fe8d [index: 1] [CREATION - NEW LINEAGE]
      ├─ action: "ship"
      └─ siblings: e98fee3a
[Parcel|d16a8467] ---> [audit_parcel|exec-6d2a19bc] ---> [Inspection|e98fee3a NEW, Advice|2f328690 NEW]
PATTERN: one whole entity → several new entities
END: 2026-12-25T05:39:25.452Z
RESOLUTION: ~3.5ms
EXECUTION: at most 4.1ms
UNPACKING: 21.4ms
TOTAL: 29.2ms
""")


def test_detachment(live):
    assert live("extra_detachment_objects") == snapshot("""\
unpack_crate · ok · call 4e2ac88ad3668bed · trace 2d34effc7b7d344eb102e9c7bfdfbacf
START: 2026-12-25T05:39:46.508Z
SIGNATURE: unpack_crate(crate: Crate) -> Parcel
STRATEGY: single_entity_direct
RAW TOOL CALL: {"crate": "<Crate 4787335b-c6ed-4509-aacb-3b4a2094f8e6>"}
RESOLVING:
   crate: passed as an object
   → Crate|4787335b [whole entity]
FUNCTION CALL: unpack_crate(crate=Crate|4787335b)
OUTPUT:
   └─ Parcel#abf2f7d2-20ff-4bf8-b96b-3e24238b12f7 [DETACHMENT - TAKEN FROM AN INPUT]
      ├─ label: "PX-4"
      ├─ weight_kg: 1.0
      └─ stamps: []
[Crate|4787335b] ---> [unpack_crate] ---> [Parcel|abf2f7d2 DETACHED]
PATTERN: one whole entity → an entity detached
END: 2026-12-25T05:39:46.522Z
RESOLUTION: ~3.1ms
EXECUTION: at most 4.4ms
TOTAL: 13.8ms
""")


def test_error_in_an_address(live):
    assert live("fail_unknown_field") == snapshot("""\
quote_route · error · call 818ee0493f144884 · trace f52df133a7e424391bd1e23f1ba15bf5
START: 2026-12-25T05:39:34.904Z
SIGNATURE: quote_route(origin: str, destination: str) -> Quote
RAW TOOL CALL:
   ├─ origin: "@84f732d7-a06c-4043-a257-c363dbb6d26a.nope"
   └─ destination: "@84f732d7-a06c-4043-a257-c363dbb6d26a.destination"
RESOLVING:
   origin: "@84f732d7.nope"
   → FAILED: Route has no field nope
   destination: "@84f732d7.destination"
   → "Ghent" [borrowed from Route|84f732d7]
ERROR: unresolved_address
   origin: Route has no field nope
   hint: Route has the fields origin, destination, km
[] ---> [quote_route] ---> [ERROR: unresolved_address]
PATTERN: fields borrowed from one entity
END: 2026-12-25T05:39:34.905Z
RESOLUTION: ~1.2ms
TOTAL: 1.2ms (failed)
""")


def test_error_in_the_function(live):
    assert live("fail_function_raises") == snapshot("""\
reject_parcel · error · call 6e48ed53cdcda71c · trace 6015a823735f72e43ca7ae288fcb80d9
START: 2026-12-25T05:39:29.037Z
SIGNATURE: reject_parcel(parcel: Parcel) -> Inspection
STRATEGY: pure_borrowing
RAW TOOL CALL: {"parcel": "@42a229c9-7110-47f4-8bef-a4a5f69df1b9"}
RESOLVING:
   parcel: "@42a229c9"
   → Parcel|42a229c9 [whole entity]
FUNCTION CALL: reject_parcel(parcel=Parcel|42a229c9)
ERROR:
   scale offline for PX-1
[Parcel|42a229c9] ---> [reject_parcel|exec-8ee1130f] ---> [ERROR]
PATTERN: one whole entity
END: 2026-12-25T05:39:29.056Z
RESOLUTION: ~4.6ms
EXECUTION: at most 3.9ms
TOTAL: 19.0ms (failed)
""")


def test_the_block_in_the_docs(live):
    assert f"```text\n{live('p7_mutation_plus_new')}```" in (ROOT / "docs" / "entity-events.md").read_text()
