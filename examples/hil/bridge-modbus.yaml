# For: python standin_plc.py modbus 5020
plc: modbus://127.0.0.1:5020
unit: 1
heartbeat: {to_plc: holding 11, from_plc: holding 22}
to_plc:
  - {tag: TIC101.PV, at: holding 0, type: int16, raw: [0, 27648], range: [270, 470]}
  - {tag: TIC102.PV, at: holding 1, type: int16, raw: [0, 27648], range: [270, 370]}
  - {tag: FIC101.PV, at: holding 2, type: int16, raw: [0, 27648], range: [0, 150]}
  - {tag: TIC101.SP, at: holding 3, type: int16, raw: [0, 27648], range: [270, 470]}
  - {tag: FIC101.SP, at: holding 4, type: int16, raw: [0, 27648], range: [0, 150]}
  - {tag: TIC102.OP, at: holding 5, type: int16, raw: [0, 27648]}
  - {tag: FIC101.OP, at: holding 6, type: int16, raw: [0, 27648]}
  - {tag: Sim.Time, at: holding 7, type: float32}
  - {tag: Sim.Run, at: holding 9}
  - {tag: Controller.Active, at: holding 10}
from_plc:
  - {tag: Controller.CoolantValve, at: holding 20, type: int16, raw: [0, 27648]}
  - {tag: Controller.FeedValve, at: holding 21, type: int16, raw: [0, 27648]}
