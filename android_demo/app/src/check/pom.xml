<!-- Not a build: it names the libraries that AppTest needs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.pocketburst</groupId>
  <artifactId>android-checks</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>robolectric</artifactId>
      <version>4.19</version>
      <exclusions>
        <!-- 160 MB of graphics and SQLite, which the test does not use. -->
        <exclusion>
          <groupId>org.robolectric</groupId>
          <artifactId>nativeruntime-dist-compat</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- Robolectric's classes name those of the newest Android, whichever one it runs. -->
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all</artifactId>
      <version>17-robolectric-16653203</version>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all-instrumented</artifactId>
      <version>7.0.0_r1-robolectric-r1-i7</version>
    </dependency>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
    </dependency>
  </dependencies>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
    </plugins>
  </build>
</project>
