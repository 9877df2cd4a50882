# For: python standin_plc.py opcua 4850
plc: opc.tcp://127.0.0.1:4850
heartbeat: {to_plc: "ns=2;s=Frame", from_plc: "ns=2;s=Echo"}
to_plc:
  - {tag: TIC101.PV, at: "ns=2;s=TIC101.PV"}
  - {tag: TIC102.PV, at: "ns=2;s=TIC102.PV"}
  - {tag: FIC101.PV, at: "ns=2;s=FIC101.PV"}
  - {tag: TIC101.SP, at: "ns=2;s=TIC101.SP"}
  - {tag: FIC101.SP, at: "ns=2;s=FIC101.SP"}
  - {tag: TIC102.OP, at: "ns=2;s=TIC102.OP"}
  - {tag: FIC101.OP, at: "ns=2;s=FIC101.OP"}
  - {tag: Sim.Time, at: "ns=2;s=Sim.Time"}
  - {tag: Sim.Run, at: "ns=2;s=Sim.Run"}
  - {tag: Controller.Active, at: "ns=2;s=Controller.Active"}
from_plc:
  - {tag: Controller.CoolantValve, at: "nsu=urn:example:plc;s=Coolant"}
  - {tag: Controller.FeedValve, at: "nsu=urn:example:plc;s=Feed"}
