"""Replies are published captures and manual examples, with network, cell and subscriber ids replaced."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.drone.sensors.lte import hilink
from uav_runtime.drone.sensors.lte.replies import Firmware, cesq, csq, huawei, quectel, sierra, simcom, telit, ublox
from uav_sitl.modem import IMSI


def stick(reply, _):
    return hilink.decode(reply)


QCSQ = '+QCSQ: "LTE",85,-124,55,-18'
QENG = '+QENG: "servingcell","NOCONN",'
CELL = '"FDD",001,01,1A2B3C4,101,1350,3,5,5,A1,'
NSA = f'+QENG: "servingcell","NOCONN"\n+QENG: "LTE",{CELL}-89,-13,-58,16,15,20,-\n+QENG:"NR5G-NSA",001,01,102,'
SA = QENG + '"NR5G-SA","TDD", 001,01,1A2B3C4D5,101,A1,620640,78,12,'
CPSI = ",Online,001-01,0x00A1,27440068,101,EUTRAN-BAND3,1800,5,5,"
CPSI_NSA = f"+CPSI: LTE{CPSI}-133,-898,-579,-9\n+CPSI: NR5G_NSA,102,NR5G_BAND41,509070,-770,-110,21,1,9"
CPSI_SA = "+CPSI: NR5G_SA,Online,001-01,0x00A1,27440068,0,NR5G_BAND78,640704,"
SUBSCRIBER = f'1A2B3C4,"{IMSI}","Test"'
UCGED = "2525,5,50,50,00a1,1a2b3c4,101,00000001,8001,01,"
SIERRA = (
    "PCC RxM RSSI:  -45  RSRP (dBm):  -81\nPCC RxD RSSI:  -44  RSRP (dBm):  -79\nSCC RxM RSSI:  -52  RSRP (dBm):  -83\n"
    "RSRQ (dB):     -14.0  Cell ID:     01A2B3C4 (27440068)\nSINR (dB):     23.8"
)
SIERRA_DEAF_ANTENNA = (
    "PCC RxM RSSI:  -50  PCC RxM RSRP:  -76\nPCC RxD RSSI:  -99  PCC RxD RSRP:  -130\n"
    "RSRQ (dB):     -9.3  Cell ID:     01a2b3c4 (27440068)\nSINR (dB):      9.6"
)
SIERRA_NR = "NR5G RSRP (dBm): -104\t\tNR5G RSRQ (dB):  -15\nNR5G SINR (dB):   0.5"
HILINK = "<rsrq>-8dB</rsrq><rsrp>-76dBm</rsrp><rssi>&gt;=-51dBm</rssi><sinr>1dB</sinr><rscp></rscp><mode>7</mode>"
NO_CELL, OLD = (None, None, None, None), ("2G/3G", None, None, None)

# decoder, reply, (technology, RSRP, RSRQ, SINR); None where the reply says nothing, so that another query is tried
EXAMPLES = [
    (cesq, "+CESQ: 99,99,255,255,20,80", ("LTE", -61, -10, None)),
    (cesq, "+CESQ: 99,99,95,40,255,255", OLD),
    (cesq, "+CESQ: 99,99,255,255,255,255", NO_CELL),
    (cesq, "+CESQ: 99,99,255,255,0,0", ("LTE", -141, -20, None)),
    (cesq, "+CSQ: 99,99,255,255,20,80", ("LTE", -61, -10, None)),
    (cesq, "+CESQ: 99,99,255,255,255,255,65,70,77", ("5G-SA", -87, -11, 15)),
    (cesq, "+CESQ: 17,99,255,255,4,29,75,52,57", ("5G-NSA", -112, -18, None)),
    (quectel, QCSQ, ("LTE", -124, -18, -9)),
    (quectel, '+QCSQ: "eMTC",-65,-95,150,-12', ("LTE", -95, -12, 10)),
    (quectel, '+QCSQ: "NR5G",-75,4,-11', ("5G-SA", -75, -11, 4)),
    (quectel, '+QCSQ: "NOSERVICE"', NO_CELL),
    (quectel, QENG + '"LTE","FDD",001,01,1A2B3C4,101,66935,66,5,5,A1,-122,-19,-82,-9,5', ("LTE", -122, -19, -9)),
    (quectel, f'{QENG}"LTE",{CELL}-95,-13,-66,53,28', ("LTE", -95, -13, None)),
    (quectel, f'{QENG}"LTE",{CELL}-95,-13,-66,11,28\n+QCSQ: "LTE",66,-95,112,-13', ("LTE", -95, -13, 2.4)),
    (quectel, f'{QENG}"LTE",{CELL}-,-,-,-,-', NO_CELL),
    (quectel, f'{QENG}"eMTC",{CELL}-114,-18,-82,6', ("LTE", -114, -18, 6)),
    (quectel, QENG + '"WCDMA",001,01,A1,1A2B3C4,10736,101,0,-78,-3,-,-,-,-,-', OLD),
    (quectel, '+QENG: "servingcell","SEARCH"', NO_CELL),
    (quectel, f'{QENG}"LTE",{CELL}-93,-11,-61,11,7,50,-', ("LTE", -93, -11, 2)),
    (quectel, f'{QENG}"LTE",{CELL}-98,-13,-70,-3,0,0,21', ("LTE", -98, -13, -3)),
    (quectel, NSA + "-76,21,-11,528030,41,8,1", ("5G-NSA", -89, -13, 12)),
    (quectel, NSA + "-32768,-32768,-32768", ("LTE", -89, -13, 12)),
    (quectel, SA + "-109,-12,14,1,-", ("5G-SA", -109, -12, 14)),
    (quectel, SA + "-109,-12,145,1,-", ("5G-SA", -109, -12, 14.5)),
    (simcom, f"+CPSI: LTE{CPSI}-147,-1143,-764,11", ("LTE", -114.3, -14.7, None)),  # 11 dB or 2 dB
    (simcom, CPSI_NSA, ("5G-NSA", -89.8, -13.3, -9)),
    (simcom, f"+CPSI: LTE CAT-M1{CPSI}-12,-81,-52,10", ("LTE", -81, -12, None)),
    (simcom, f"+CPSI: LTE{CPSI}30,68,65,28", ("LTE", -73, -5, None)),
    (simcom, CPSI_SA + "-770,-110,290", ("5G-SA", -77, -11, 29)),
    (simcom, CPSI_SA + "-1000,-120,25", ("5G-SA", -100, -12, None)),  # 25 dB or 2.5 dB
    (simcom, "+CPSI: NR5G,58,643296,-12,-86,8.5", ("5G-NSA", -86, -12, 8.5)),
    (simcom, "+CPSI: WCDMA,Online,001-01,0x00A1,27440068,WCDMA 850,101,4385,0,4.5,78,39,37,500", OLD),
    (simcom, "+CPSI: NO SERVICE,Online", NO_CELL),
    (telit, f'#RFSTS: "001 01",1795,-101,-67,-15,00A1,,128,3,1,{SUBSCRIBER},3,3,108', ("LTE", -101, -15, 1.6)),
    (telit, f'#RFSTS: "001 01",1650,-76,-45,-6.0,A1,FF,0,0,19,1,{SUBSCRIBER},3,3,720000,10800', ("LTE", -76, -6, None)),
    (telit, f'#RFSTS: "001 01",1300,-95,-65,-11,A1,255,,128,19,0,{SUBSCRIBER},3,20', ("LTE", -95, -11, None)),
    (telit, f'#RFSTS: "001 01",60,-65,00A1,01,5,19,10,2,1A2B,"{IMSI}","Test",3,2', None),
    (sierra, SIERRA, ("LTE", -81, -14, 23.8)),
    (sierra, SIERRA_DEAF_ANTENNA, ("LTE", -76, -9.3, 9.6)),
    (sierra, SIERRA.replace("-81", "--"), ("LTE", None, -14, 23.8)),
    (sierra, f"{SIERRA}\nNR5G RSRP (dBm): ---\tNR5G RSRQ (dB):  ---", ("LTE", -81, -14, 23.8)),
    (sierra, f"System mode:   ENDC\n{SIERRA}\n{SIERRA_NR}", ("5G-NSA", -81, -14, 23.8)),
    (sierra, f"System mode:   NR5G\n{SIERRA_NR}", ("5G-SA", -104, -15, 0.5)),
    (sierra, "System mode:   WCDMA      \tPS state:    Attached", OLD),
    (ublox, f"+UCGED: 2\n6,4,001,01\n{UCGED}28,31,13.75,3,1,10,28,-50,-6,0,255,255,0", ("LTE", -113, -4.5, 13.75)),
    (ublox, f"+UCGED: 2\n6,4,001,01\n{UCGED}28,-3,255,3,1,10,28,-50,-6,0,255,255,0", ("LTE", -113, -21, None)),
    (ublox, f"+UCGED: 2\n4,0,001,01\n{UCGED}67,19,0.00,255,255,255,67,11,255,0,255,255,0,0", ("LTE", -74, -10.5, None)),
    (ublox, '+UCGED: 2\n6,001,01\n5110,12,10,10,00a1,101,-86,-14,131,-1,3,255,128,"00000001"', ("LTE", -86, -14, None)),
    (ublox, "+UCGED: 2\n3,4,001,01\n4400,5,0000000,0000,80,9,4,62,42,255", OLD),
    (ublox, '+RSRP: 162,5110,"-104.20",\n+RSRQ: 162,5110,"-14.20",', ("LTE", -104.2, -14.2, None)),
    (ublox, "+UCGED: 0", None),
    (huawei, '^HCSQ:"LTE",30,19,66,0', ("LTE", -122, -20, -7)),
    (huawei, '^HCSQ:"LTE",60,50,200,30\n^HCSQ:"LTE",30,19,66,0', ("LTE", -122, -20, -7)),
    (huawei, '^HCSQ:"LTE",30,19,255,255', ("LTE", -122, None, None)),
    (huawei, '^HCSQ: "NR",63,206,30', ("5G-SA", -78, -5, 21)),
    (huawei, '^HCSQ: "WCDMA",30,30,58', OLD),
    (huawei, '^HCSQ: "NOSERVICE"', NO_CELL),
    (stick, HILINK, ("LTE", -76, -8, 1)),
    (stick, "<rsrq>&lt;-19.5dB</rsrq><rsrp><=-140dBm</rsrp><sinr>>=30dB</sinr>", ("LTE", -140, -19.5, 30)),
    (stick, "<rsrq></rsrq><rsrp></rsrp><rssi>-71dBm</rssi><rscp>-78dBm</rscp><mode>2</mode>", OLD),
    (stick, "<rsrq/><rsrp/><rssi/><mode/>", NO_CELL),
    (stick, "<error><code>125002</code><message></message></error>", None),
]


def figures(signal):
    return signal and (signal.technology, signal.rsrp_dbm, signal.rsrq_db, signal.sinr_db)


@pytest.mark.parametrize(("decode", "reply", "expected"), EXAMPLES)
def test_example_decodes_alone_and_among_unasked_lines(decode, reply, expected):
    assert figures(decode(reply, Firmware())) == expected
    noisy = "\r\n^RSSI: 17\r\n+CSQ: 17,99\r\n".join(["AT+X\r", *reply.splitlines(), "RDY", "OK"])
    assert figures(decode(noisy, Firmware())) == expected


@pytest.mark.parametrize("decode, reply", [(quectel, NSA + "-76,21,-11,528030,41,8,1"), (simcom, CPSI_NSA)])
def test_nsa_keeps_the_5g_leg_apart(decode, reply):
    assert figures(decode(reply, Firmware()).nr) == ("5G-NSA", -76 if decode is quectel else -77, -11, 21)


@pytest.mark.parametrize(
    ("decode", "reply", "rssi_dbm"),
    [
        (quectel, QCSQ, -85),
        (simcom, f"+CPSI: LTE{CPSI}-147,-1143,-764,11", -76.4),
        (huawei, '^HCSQ:"LTE",30,19,66,0', -91),
        (stick, HILINK, -51),
        (csq, "+CSQ: 20,99", -73),
        (csq, "+CSQ: 99,99", None),
        (csq, "+CSQ: 160,99", None),
    ],
)
def test_rssi(decode, reply, rssi_dbm):
    assert decode(reply, Firmware()).rssi_dbm == rssi_dbm


@pytest.mark.parametrize(("telling", "sinr_db"), [("290", 2.5), ("21", 25)])
def test_one_telling_value_settles_the_5g_sinr_scale(telling, sinr_db):
    firmware = Firmware()
    simcom(f"{CPSI_SA}-770,-110,{telling}", firmware)
    assert simcom(CPSI_SA + "-1000,-120,25", firmware).sinr_db == sinr_db


@pytest.mark.parametrize(("model", "sinr_db"), [("EC25", 16), ("RM500Q-GL", 12), ("RM500U-CN", 16)])
def test_the_model_settles_the_quectel_sinr_scale(model, sinr_db):
    assert quectel(f'{QENG}"LTE",{CELL}-93,-11,-61,16,-', Firmware(model)).sinr_db == sinr_db


FILLERS = st.sampled_from(["", "-", "--", "nan", "inf", "1e9", "-32768", "255", "9" * 400, "٣", '"', "\n", ","])


@given(st.data())
def test_damaged_replies_give_possible_values_or_none(data):
    damage = data.draw(FILLERS | st.integers(-2000, 2000).map(str) | st.text(max_size=8))
    where = data.draw(st.integers(0, 1000))
    for decode, reply, _ in EXAMPLES:
        parts = re.split(r"(-?[\d.]+)", reply)
        parts[where % len(parts)] = damage
        for text in ("".join(parts), reply[: where % len(reply)]):
            _, rsrp, rsrq, sinr = figures(decode(text, Firmware())) or NO_CELL
            assert rsrp is None or -156 <= rsrp <= -30
            assert rsrq is None or -43 <= rsrq < 0
            assert sinr is None or -23 <= sinr <= 40


@given(st.text())
def test_noise_is_never_a_reading(text):
    assert {decode(text, Firmware()) for decode, _, _ in EXAMPLES} == {None}


@pytest.mark.parametrize(("flight", "samples"), [("flight-2024-05-22", 147), ("flight-2025-02-04", 459)])
def test_kansas_transcripts_decode_to_their_csv(shared_data, flight, samples):
    folder = shared_data / "traces" / "kansas-lte" / flight
    exchanges = (folder / "lte_log.txt").read_text().split("UserDevice>")
    signals = filter(None, (quectel(exchange, Firmware()) for exchange in exchanges))
    decoded = [(s.rsrp_dbm, s.rsrq_db, s.rssi_dbm, s.sinr_db) for s in signals]
    # Some rows run together, so find each by its cell id (the one decimal after two integers) and area code.
    rows = re.findall(r",\d+,-?\d+,\d+\.\d+,\d+" + r",(-?\d+)" * 4 + ",", (folder / "lte_data.txt").read_text())
    expected = [tuple(map(float, row)) if row != ("0",) * 4 else (None,) * 4 for row in rows]  # zeros: no cell
    assert len(decoded) == samples
    if flight == "flight-2025-02-04":
        del decoded[99:102]  # line 98 of that CSV breaks off, and these three are not in it
    assert decoded == expected
