// A class as the service ranks it, the other orders of its students, and their mastery.

import { postQuery } from "./api.js";
import { skillAndCourse, withSkillIds } from "./catalogue.js";
import { naturalOrder } from "./format.js";

export const MAX_RANKED = 5000; // students
export const BY_SKILL = "skill:"; // keeps a skill's order apart from the others, whatever its id
const BATCH_STUDENTS = 100;
const BATCH_CELLS = 5000; // students times skills in one call, so that it is answered in good time

// `who` has a `class_id` or `student_ids`. Without `skills`, every skill counts.
export async function rank(who, skills) {
  const reply = await postQuery("mastery/ranking", { ...who, skills: skills?.map(skillAndCourse) });
  return {
    struggling: reply.struggling,
    students: reply.students.map(({ student_id: id, ...student }) => ({ id, ...student })),
    skills: withSkillIds(reply.skills),
  };
}

// `students` come as they are ranked.
export async function inOrder(students, who, { sort, reversed }) {
  const direction = reversed ? -1 : 1;
  if (sort === "student")
    return students.toSorted((a, b) => direction * naturalOrder(a.name ?? a.id, b.name ?? b.id));
  if (!sort.startsWith(BY_SKILL)) return reversed ? students.toReversed() : students;
  const onSkill = await rank(who, [sort.slice(BY_SKILL.length)]);
  const levels = new Map(onSkill.students.map(({ id, level }) => [id, level]));
  // Students who have not started the skill come last in either direction.
  const place = ({ id }) => (levels.get(id) == null ? 2 : direction * levels.get(id));
  return students.toSorted((a, b) => place(a) - place(b));
}

// Returns the students, each with a map `bySkill` of their mastery.
export async function withMastery(students, skills) {
  const size = Math.min(BATCH_STUDENTS, Math.ceil(BATCH_CELLS / skills.length));
  const names = [...new Set(skills.map((id) => skillAndCourse(id).skill))];
  const replies = [];
  for (let start = 0; start < students.length; start += size) {
    const student_ids = students.slice(start, start + size).map(({ id }) => id);
    replies.push(...(await postQuery("mastery/batch", { student_ids, skills: names })).students);
  }
  return students.map((student, place) => ({
    ...student,
    bySkill: new Map(withSkillIds(replies[place].skills).map((s) => [s.skill, s])),
  }));
}
