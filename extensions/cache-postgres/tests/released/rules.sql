CREATE TABLE projects (id int8 PRIMARY KEY, group_id int);
ALTER TABLE projects REPLICA IDENTITY FULL;
CREATE SCHEMA billing;
CREATE TABLE billing."Invoice" (project_id int8, number int, PRIMARY KEY (project_id, number));
