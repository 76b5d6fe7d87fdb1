import { defineReminder } from "./define-reminder.js";

export const reminder = defineReminder("notify");
