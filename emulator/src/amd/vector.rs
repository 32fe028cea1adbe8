//! How a vector instruction's operands reach its function: modifiers, parts of registers, and the
//! packed, mixed and dual forms.

use super::alu::{self, Variant};
use super::decoder::Decoder;
use super::syntax::{EXEC, Line, Operand, VCC, Value};
use crate::arithmetic::float::{self, NEAREST};
use crate::error::Decoded;
use crate::program::{Format, Function, Int, Kind, Place, Word, each};

/// The start and the length in bits of an SDWA selection.
fn selection(name: &str) -> Decoded<(u32, u32)> {
    let number = |digit: &str| digit.parse::<u32>().ok();
    match name.split_once('_') {
        None if name == "DWORD" => Some((0, 32)),
        Some(("BYTE", digit)) => number(digit).map(|n| (8 * n, 8)),
        Some(("WORD", digit)) => number(digit).map(|n| (16 * n, 16)),
        _ => None,
    }
    .ok_or_else(|| format!("`{name}` is not known"))
}

/// The float whose sign the modifiers of an operand of `kind` change.
fn format_of(kind: Kind) -> Format {
    match kind.bits() {
        16 => Format::F16,
        64 => Format::F64,
        _ => Format::F32,
    }
}

/// These also read their destination.
fn accumulates(name: &str) -> bool {
    name.contains("mac_") || name.starts_with("dot") && name.contains("c_")
}

impl Decoder<'_> {
    pub fn vector(&mut self, line: &mut Line<'_>) -> Decoded {
        let name = line.name[2..].trim_start_matches("dual_");
        // RDNA 4's scalar forms of the transcendental instructions.
        if let Some(name) = name.strip_prefix("s_") {
            self.builder.is_scalar = true;
            return self.plain(name, line);
        }
        self.under_exec();
        match name {
            _ if self.across_lanes(line)? => Ok(()),
            "swap_b32" | "swap_b16" => {
                let (kind, [a, b]) =
                    (if name == "swap_b32" { u32::KIND } else { u16::KIND }, line.exactly()?);
                let [from_a, from_b] = [self.source(&a, kind)?, self.source(&b, kind)?];
                let [from_a, from_b] =
                    [from_a, from_b].map(|from| self.builder.value(each(|x: u32| x), &[from]));
                for (into, from) in [(a, from_b), (b, from_a)] {
                    self.builder.insert(
                        into.place(kind)?,
                        16 * u32::from(into.is_high),
                        kind.bits(),
                        from,
                    );
                }
                Ok(())
            }
            "fma_mix_f32" | "fma_mixlo_f16" | "fma_mixhi_f16" => self.mixed(name, line),
            // RDNA's dot product says in `neg_lo` which of its operands are signed.
            "dot4_i32_iu8" => match line.list("neg_lo", 0)? {
                [1, 1, 0, ..] => self.plain("dot4_i32_i8", line),
                _ => Err("it is known only for two signed operands".into()),
            },
            _ => match name.strip_prefix("pk_") {
                Some(name) => self.packed(name, line),
                None => self.plain(name, line),
            },
        }
    }

    /// Two instructions that both read before either writes.
    pub fn dual(&mut self, first: &mut Line<'_>, second: &mut Line<'_>) -> Decoded {
        let into = first.operands.first().ok_or("it lacks operands")?.clone();
        let held = self.builder.temporary(32);
        if accumulates(first.name) {
            first.operands.push(into.clone());
        }
        first.operands[0] = Operand::of(Value::Registers(held.rows(32)));
        self.vector(first)?;
        self.vector(second)?;
        self.builder.copy(into.place(u32::KIND)?, held);
        Ok(())
    }

    /// The results' functions, and what `clamp` and the output modifier then do to a float.
    fn functions(
        &self,
        name: &str,
        line: &mut Line<'_>,
    ) -> Decoded<(Vec<Function>, Vec<Function>)> {
        let (clamps, table) =
            (line.flag("clamp"), line.number("bitop3")?.map(|table| table as u64));
        let look_up =
            |saturates: bool| alu::definition(name, Variant { mode: self.mode, saturates, table });
        let functions = look_up(false).ok_or("no such instruction is known")?;
        let Kind::Float(format) = functions[0].result else {
            return Ok((look_up(clamps).ok_or("`clamp` is not known here")?, Vec::new()));
        };
        let factor =
            line.number("mul")?.map(|n| n as f64).or(line.number("div")?.map(|n| 1.0 / n as f64));
        let scale = factor.map(|factor| {
            float::by_format!(format, |F| each(move |x: F| {
                <F as float::Float>::rounded(float::Float::wide(x) * factor, NEAREST)
            }))
        });
        Ok((
            functions,
            scale
                .into_iter()
                .chain(clamps.then(|| float::clamp(format, 0.0, 1.0, false)))
                .collect(),
        ))
    }

    fn signed(&mut self, place: Place, kind: Kind, absolute: bool, negate: bool) -> Place {
        if absolute || negate {
            self.builder.value(float::sign(format_of(kind), absolute, negate), &[place])
        } else {
            place
        }
    }

    fn half(&mut self, place: Place, is_high: bool) -> Place {
        if is_high { self.builder.field(place, 16, Int::unsigned(16)) } else { place }
    }

    fn source(&mut self, operand: &Operand, kind: Kind) -> Decoded<Place> {
        let place = self.half(operand.place(kind)?, operand.is_high);
        Ok(self.signed(place, kind, operand.absolute, operand.negate))
    }

    /// The destinations and the sources, with those that the syntax leaves out.
    fn operands(
        &self,
        name: &str,
        line: &Line<'_>,
        functions: &[Function],
    ) -> Decoded<(Vec<Operand>, Vec<Operand>)> {
        let (mut operands, kinds) = (line.operands.clone(), &functions[0].sources);
        let mask = |row| Operand::of(Value::Registers(self.mask(row).rows(64)));
        if operands.len() + 1 == functions.len() + kinds.len() {
            match kinds.last() {
                _ if name.starts_with("cmpx") => operands.insert(0, mask(EXEC)),
                _ if accumulates(name) => operands.push(operands[0].clone()),
                Some(Kind::Bool) => operands.push(mask(VCC)),
                _ => {}
            }
        }
        if operands.len() != functions.len() + kinds.len() {
            return Err(format!(
                "it has {} operands, not {}",
                line.operands.len(),
                functions.len() + kinds.len()
            ));
        }
        let sources = operands.split_off(functions.len());
        Ok((operands, sources))
    }

    fn plain(&mut self, name: &str, line: &mut Line<'_>) -> Decoded {
        let (functions, finishes) = self.functions(name, line)?;
        let (intos, given) = self.operands(name, line, &functions)?;
        let (kinds, result) = (functions[0].sources.clone(), functions[0].result);
        let has_halves =
            kinds.iter().chain([&result]).any(|kind| kind.bits() <= 16 && *kind != Kind::Bool);
        let high =
            if has_halves { line.list("op_sel", 0)?.map(|bit| bit == 1) } else { [false; 8] };

        let mut sources = Vec::new();
        for (number, (operand, &kind)) in given.iter().zip(&kinds).enumerate() {
            let mut place = operand.place(kind)?;
            if number == 0 {
                place = self.dpp(line, place, kind)?;
            }
            place = match line.take(&format!("src{number}_sel")).map(selection).transpose()? {
                Some((start, bits)) => {
                    self.builder.field(place, start, Int { bits, signed: operand.sign_extend })
                }
                // The last of a list for two sources belongs to the destination.
                None => self.half(
                    place,
                    operand.is_high || high[number] && number + 1 < line.operands.len(),
                ),
            };
            sources.push(self.signed(place, kind, operand.absolute, operand.negate));
        }

        let places =
            intos.iter().zip(&functions).map(|(into, function)| into.place(function.result));
        let mut places = places.collect::<Decoded<Vec<_>>>()?;
        let (into, part) = (places[0], line.take("dst_sel").map(selection).transpose()?);
        let rest = line.take("dst_unused");
        let is_partial = result.bits() == 16 || part.is_some_and(|(_, bits)| bits < 32);
        if is_partial {
            places[0] = self.builder.temporary(32);
        }
        let value = places[0];
        self.builder.compute_all(places.into_iter().zip(functions).collect(), &sources);
        finishes.into_iter().for_each(|finish| self.builder.compute(value, finish, &[value]));

        if is_partial {
            let is_high = intos[0].is_high || high[line.operands.len() - 1];
            let (start, bits) = part.unwrap_or((16 * u32::from(is_high), 16));
            // CDNA clears the other half, but for the instructions that can choose their half.
            let can_choose = kinds.len() == 3 && !name.contains("legacy")
                || ["add_i16", "sub_i16"].contains(&name);
            let keeps = rest
                .map_or(!into.is_scalar() && (self.mode.family.is_rdna() || can_choose), |rest| {
                    rest == "UNUSED_PRESERVE"
                });
            let own = Int { bits: bits.min(result.bits()), signed: rest == Some("UNUSED_SEXT") };
            if keeps {
                self.builder.insert(into, start, bits, value);
            } else {
                self.builder.compute(
                    into,
                    each(move |value: u64| own.extend(value) << start),
                    &[value],
                );
            }
        }
        if name.starts_with("cmpx") && into != Place::Bit(EXEC) {
            self.builder.copy(Place::Bit(EXEC), into);
        }
        Ok(())
    }

    /// The same instruction on both halves of 32 or 64 bits.
    fn packed(&mut self, name: &str, line: &mut Line<'_>) -> Decoded {
        let picks = [line.list("op_sel", 0)?, line.list("op_sel_hi", 1)?];
        let negations = [line.list("neg_lo", 0)?, line.list("neg_hi", 0)?];
        let (functions, finishes) = match name {
            "mov_b32" => (vec![each(|a: u32, _: u32| a)], Vec::new()),
            _ => self.functions(name, line)?,
        };
        let (intos, given) = self.operands(name, line, &functions)?;
        let (function, bits) = (&functions[0], functions[0].result.bits());
        let whole = |operand: &Operand| match operand.value {
            Value::Registers(_) => operand.place(Kind::Int(Int::unsigned(2 * bits))),
            _ => operand.place(function.result),
        };
        let wholes = given.iter().map(whole).collect::<Decoded<Vec<_>>>()?;
        let halves = [0, 1].map(|half| {
            let mut source = |(number, &whole): (usize, &Place)| {
                // The move takes its upper half from its second source, which `op_sel` picks from.
                let pick = picks[if name == "mov_b32" { 0 } else { half }][number] as u32 & 1;
                let part = self.builder.field(whole, bits * pick, Int::unsigned(bits));
                self.signed(part, function.result, false, negations[half][number] == 1)
            };
            let mut sources: Vec<Place> = wholes.iter().enumerate().map(&mut source).collect();
            sources.rotate_left(if name == "mov_b32" { half } else { 0 });
            let value = self.builder.value(function.clone(), &sources);
            finishes
                .iter()
                .for_each(|finish| self.builder.compute(value, finish.clone(), &[value]));
            value
        });
        self.builder.pack(whole(&intos[0])?, bits, &halves);
        Ok(())
    }

    /// A fused multiply-add in `f32`, each of whose operands may be an `f16`.
    fn mixed(&mut self, name: &str, line: &mut Line<'_>) -> Decoded {
        let (high, narrow, [into, given @ ..]) =
            (line.list("op_sel", 0)?, line.list("op_sel_hi", 0)?, line.exactly::<4>()?);
        let mut sources = Vec::new();
        for (number, mut operand) in given.into_iter().enumerate() {
            let format = if narrow[number] == 1 { Format::F16 } else { Format::F32 };
            operand.is_high = narrow[number] == 1 && high[number] == 1;
            let value = self.source(&operand, Kind::Float(format))?;
            sources
                .push(self.builder.value(float::convert(format, Format::F32, NEAREST), &[value]));
        }
        let (into, sum) = (
            into.place(u32::KIND)?,
            self.builder.value(float::fma(Format::F32, NEAREST), &sources),
        );
        if line.flag("clamp") {
            self.builder.compute(sum, float::clamp(Format::F32, 0.0, 1.0, false), &[sum]);
        }
        if name == "fma_mix_f32" {
            self.builder.copy(into, sum);
        } else {
            let narrowed =
                self.builder.value(float::convert(Format::F32, Format::F16, NEAREST), &[sum]);
            self.builder.insert(into, if name == "fma_mixhi_f16" { 16 } else { 0 }, 16, narrowed);
        }
        Ok(())
    }
}
