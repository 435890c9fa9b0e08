int single;
