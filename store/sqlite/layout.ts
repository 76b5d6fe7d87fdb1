/** The files of one cluster's embedded store. */
import { join } from "node:path";

/**
 * In format 1 this name is the LMDB file. In format 2 it is the directory of the SQLite files, so release 0.1 fails to
 * open it instead of creating an empty store. It appears by one rename, so if it lacks the file of records, that file was lost.
 */
export const getDataPath = (clusterDirectory: string) => join(clusterDirectory, "data");

/** The LMDB file, between the migration's two renames and until it is deleted. */
export const getRetiredDataPath = (clusterDirectory: string) => join(clusterDirectory, "data.format-1");

export const getRecordsPath = (dataDirectory: string) => join(dataDirectory, "records.sqlite");

/** SQLite reserves the suffix "-journal". */
export const getJournalPath = (databasePath: string) => `${databasePath}.journal`;

export const getJournalLockPath = (databasePath: string) => `${getJournalPath(databasePath)}.lock`;

/** Leases have their own file, so that a renewal never waits for the write lock of entity records. */
export const getLeasesPath = (dataDirectory: string) => join(dataDirectory, "leases.sqlite");
